"""`--set-shape`: what the model declares about its inputs."""

from collections.abc import Mapping, Sequence

import onnx_ir as ir

from foldry.graph.nesting import all_graphs, defined_in
from foldry.preparing.inferring import declared_shapes, inferred_graph
from foldry.preparing.naming import named, quoted
from foldry_schemas.errors import FoldryError

Dim = int | ir.SymbolicDim
_UNKNOWN = ir.SymbolicDim(None)


def set_shapes(model: ir.Model, wanted: Mapping[str, Sequence[int | str]]) -> list[str]:
    """Name or size the inputs' dimensions, and bring all other declarations in line."""
    inputs = [v for v in model.graph.inputs if not v.is_initializer()]
    changed, pairs = [], list[tuple[Dim, Dim]]()
    for name, dims in wanted.items():
        value = named(name, inputs, f"--set-shape names {name!r}; the inputs are {quoted(inputs)}.")
        if not isinstance(value.type, ir.TensorType) or len(value.shape or dims) != len(dims):
            mistake = f"--set-shape must keep the rank of {name!r}, which is {value.shape}."
            raise FoldryError("invalid-options", mistake)
        pairs += zip(value.shape or (), ir.Shape(dims), strict=False)
        value.shape = ir.Shape(dims)
        changed.append(value)
    _follow(model, changed, pairs)
    _declare_outputs(model)
    return [f"Set the shape of {', '.join(f'{v.name!r} to {v.shape}' for v in changed)}."]


def _follow(model: ir.Model, changed: list[ir.Value], pairs: list[tuple[Dim, Dim]]) -> None:
    """A new name replaces the old one. After a new size, no computed size can be trusted."""
    renamed = {old: new for old, new in pairs if not isinstance(old, int) and old != _UNKNOWN}
    is_resized = any(isinstance(old, int) and old != new for old, new in pairs)
    for graph in all_graphs(model):
        for value in defined_in(graph):
            if value.shape and value not in changed and not value.is_initializer():
                is_stale = is_resized and value not in model.graph.inputs
                dims = [_UNKNOWN if is_stale and isinstance(d, int) else d for d in value.shape]
                value.shape = ir.Shape(
                    [d if isinstance(d, int) else renamed.get(d, d) for d in dims]
                )


def _declare_outputs(model: ir.Model) -> None:
    inferred = declared_shapes(inferred_graph(model))
    for output, shape in zip(model.graph.outputs, inferred, strict=True):
        if shape is not None and output.shape is not None and len(shape) == len(output.shape):
            pairs = zip(shape, output.shape, strict=True)
            output.shape = ir.Shape([old if new == _UNKNOWN else new for new, old in pairs])
