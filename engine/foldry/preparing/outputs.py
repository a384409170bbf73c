"""`--outputs` and `--drop-outputs`: which tensors the model returns."""

from collections.abc import Sequence

import onnx_ir as ir

from foldry.graph.facts import facts
from foldry.graph.nesting import defined_in
from foldry.preparing.inferring import declared_shapes, inferred_graph
from foldry.preparing.naming import named, quoted
from foldry.rewriting.edit import remove_uncalled_functions, remove_unread
from foldry_schemas.errors import FoldryError


def keep_outputs(model: ir.Model, names: Sequence[str]) -> list[str]:
    """Return these tensors, in this order, and compute nothing else. All inputs stay."""
    graph = model.graph
    before = list(graph.outputs)
    kept = [_tensor(graph, name) for name in dict.fromkeys(names)]
    graph.outputs.clear()
    graph.outputs.extend(kept)
    remove_unread([*before, *(value for node in graph for value in node.outputs)])
    remove_uncalled_functions(model)

    notes = []
    if exposed := [value for value in kept if value not in before]:
        _declare(model, exposed)
        notes.append(f"Added the outputs {quoted(exposed)}.")
    if dropped := [value for value in before if value not in kept]:
        notes.append(f"Left out the outputs {quoted(dropped)}.")
    if idle := [v for v in graph.inputs if not (v.uses() or v in kept or v.is_initializer())]:
        notes.append(f"No output depends on the inputs {quoted(idle)}, which must still be fed.")
    return notes


def drop_outputs(model: ir.Model, names: Sequence[str]) -> list[str]:
    outputs = list(model.graph.outputs)
    mistake = f"The model's outputs are {quoted(outputs)}."
    dropped = [named(name, outputs, f"--drop-outputs names {name!r}. {mistake}") for name in names]
    if not (kept := [str(value.name) for value in outputs if value not in dropped]):
        raise FoldryError("invalid-options", "--drop-outputs must leave an output.")
    return keep_outputs(model, kept)


def _tensor(graph: ir.Graph, name: str) -> ir.Value:
    return named(
        name,
        defined_in(graph),
        f"--outputs names {name!r}, which is no tensor of the main graph. "
        f"The model's outputs are {quoted(graph.outputs)}.",
    )


def _declare(model: ir.Model, exposed: list[ir.Value]) -> None:
    """An output must state its type and rank. What inner tensors state may be stale."""
    twin = inferred_graph(model)
    inferred = zip(map(facts, twin.outputs), declared_shapes(twin), strict=True)
    for value, (known, shape) in zip(model.graph.outputs, inferred, strict=True):
        if value not in exposed or value.is_graph_input():
            continue
        if known.dtype is not None:
            value.type = ir.TensorType(known.dtype)
        if shape is not None:
            value.shape = shape
        if value.type is None or (isinstance(value.type, ir.TensorType) and value.shape is None):
            raise FoldryError(
                "cannot-comply",
                f"{value.name!r} cannot be an output, because its type or rank is not known. "
                "Declare it in the model's value_info, or name a tensor beside it.",
            )
