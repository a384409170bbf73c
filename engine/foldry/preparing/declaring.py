"""`--set-shape`: what the model declares about its inputs."""

import math
from collections.abc import Mapping, Sequence

import onnx_ir as ir

from foldry.graph.facts import facts, operand
from foldry.preparing.inferring import declared_shapes, inferred_graph
from foldry.preparing.naming import named, quoted
from foldry.preparing.tidying import defined_in, graphs_in, scopes
from foldry_schemas.errors import FoldryError

Dim = int | ir.SymbolicDim


def set_shapes(model: ir.Model, wanted: Mapping[str, Sequence[int | str]]) -> list[str]:
    """Name or size the inputs' dimensions, and bring all other declarations in line."""
    inputs = [v for v in model.graph.inputs if not v.is_initializer()]
    sound = _sound_reshapes(model)
    changed, pairs = [], list[tuple[Dim, Dim]]()
    for name, dims in wanted.items():
        value = named(name, inputs, f"--set-shape names {name!r}; the inputs are {quoted(inputs)}.")
        if not isinstance(value.type, ir.TensorType) or len(value.shape or dims) != len(dims):
            mistake = f"--set-shape must keep the rank of {name!r}, which is {value.shape}."
            raise FoldryError("invalid-options", mistake)
        pairs += zip(value.shape or (), shape := ir.Shape(dims), strict=False)
        value.shape = shape
        changed.append(value)
    renamed = {old: new for old, new in pairs if not isinstance(old, int) and old.value}
    is_resized = any(isinstance(old, int) and old != new for old, new in pairs)
    for graph in (graph for scope in scopes(model) for graph in graphs_in(scope)):
        for value in defined_in(graph):
            if value.shape and value not in changed and not value.is_initializer():
                forgets = is_resized and value not in inputs
                value.shape = ir.Shape(
                    [
                        None if forgets and isinstance(d, int) else renamed.get(d, d)
                        for d in value.shape
                    ]
                )
    if stuck := sorted(sound - _sound_reshapes(model)):
        raise FoldryError(
            "cannot-comply",
            f"--set-shape cannot change these sizes: the Reshape that makes {stuck[0]!r} holds "
            "the old ones. Export the model with dynamic axes.",
        )
    inferred = declared_shapes(inferred_graph(model))
    for output, shape in zip(model.graph.outputs, inferred, strict=True):
        if shape is not None and output.shape is not None and len(shape) == len(output.shape):
            known = zip(shape, output.shape, strict=True)
            output.shape = ir.Shape(
                [old if new == ir.SymbolicDim(None) else new for new, old in known]
            )
    return [f"Set the shape of {', '.join(f'{v.name!r} to {v.shape}' for v in changed)}."]


def _sound_reshapes(model: ir.Model) -> set[str]:
    """The results of all Reshapes but those that cannot keep the number of elements."""
    sound = set()
    for node in inferred_graph(model):
        if node.op_type == "Reshape":
            before, after = facts(operand(node, 0)).shape, facts(node.outputs[0]).shape
            is_static = after is not None and all(isinstance(dim, int) for dim in after)
            if not is_static or before is None or math.prod(before) == math.prod(after or ()):
                sound.add(str(node.outputs[0].name))
    return sound
