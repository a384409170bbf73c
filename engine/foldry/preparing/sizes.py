"""`--shape` and `--fix-shapes`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import facts
from foldry.preparing.inferring import inferred_graph
from foldry.preparing.naming import quoted
from foldry_schemas.errors import FoldryError

if TYPE_CHECKING:
    from foldry.runtime import Feeds

Sizes = Mapping[str, Sequence[int]]


def check_shapes(graph: ir.Graph, requested: Sizes) -> None:
    """Refuse a shape that names no input, or contradicts the model."""
    inputs = {value.name: value for value in graph.inputs}
    for name, sizes in requested.items():
        if name not in inputs:
            names = quoted(v for v in graph.inputs if not v.is_initializer())
            raise _refusal(f"--shape names {name!r}, but the model's inputs are {names}.")
        declared = inputs[name].shape
        if declared is not None and (
            len(declared) != len(sizes)
            or any(_is_static(dim) and dim != n for dim, n in zip(declared, sizes, strict=True))
        ):
            raise _refusal(
                f"--shape gives {name!r} the shape {list(sizes)}, but the model declares "
                f"{declared}. Keep the rank and the static sizes, or use --set-shape."
            )


def fix_shapes(model: ir.Model, samples: Sequence["Feeds"], requested: Sizes) -> list[str]:
    """Make the inputs' sizes static, and with them those that follow from them."""
    dynamic = [v for v in model.graph.inputs if isinstance(v.type, ir.TensorType) and _is_open(v)]
    given = _given_sizes(samples, requested)
    if not given and (needed := [v for v in dynamic if not v.is_initializer()]):
        raise _refusal(
            f"--fix-shapes needs the sizes of {quoted(needed)}. Give --shape or --inputs."
        )
    named = _sizes_by_name(dynamic, given)
    fixed = []
    for value in dynamic:
        before = value.shape
        if value.name in given:
            value.shape = ir.Shape(given[str(value.name)])
        elif before is not None and not value.is_initializer():
            value.shape = ir.Shape([named.get(dim, dim) for dim in before])
        if value.shape != before:
            fixed.append(f"{value.name!r} to {value.shape}")
    notes = [f"Fixed the shape of {', '.join(fixed)}."] if fixed else []
    if fixed:
        _update_declarations(model)
    if left := [value for value in dynamic if _is_open(value) and not value.is_initializer()]:
        notes.append(f"No --shape settles {quoted(left)}, so some sizes stay dynamic.")
    return notes


def _given_sizes(samples: Sequence["Feeds"], requested: Sizes) -> Sizes:
    given = {name: list(sizes) for name, sizes in requested.items()}
    for sample in samples:
        for name, array in sample.items():
            sizes = list(np.shape(array))
            if given.setdefault(name, sizes) != sizes:
                raise _refusal(
                    f"--fix-shapes would fix {name!r} to {given[name]}, but a sample has the "
                    f"shape {sizes}. Give only samples of the shape to fix."
                )
    return given


def _sizes_by_name(inputs: list[ir.Value], given: Sizes) -> dict[int | ir.SymbolicDim, int]:
    """The size of each dimension name, unless it was given several."""
    seen: dict[int | ir.SymbolicDim, set[int]] = {}
    for value in inputs:
        for dim, size in zip(value.shape or (), given.get(str(value.name), ()), strict=False):
            if isinstance(dim, ir.SymbolicDim) and dim.value not in (None, "", "?", "None"):
                seen.setdefault(dim, set()).add(size)
    return {dim: sizes.pop() for dim, sizes in seen.items() if len(sizes) == 1}


def _update_declarations(model: ir.Model) -> None:
    """Declare the sizes that inference proves. An output's dimension names prove nothing."""
    twin = inferred_graph(model)
    values = (*(value for node in twin for value in node.outputs), *twin.outputs)
    inferred = {value.name: facts(value).shape for value in values}
    for value in (value for node in model.graph for value in node.outputs):
        dims = inferred.get(value.name)
        if value.shape is not None and dims is not None and len(dims) == len(value.shape):
            pairs = zip(dims, value.shape, strict=True)
            value.shape = ir.Shape([new if isinstance(new, int) else old for new, old in pairs])


def _is_static(dim: int | ir.SymbolicDim) -> bool:
    return isinstance(dim, int) and dim >= 0  # Some exporters write -1 for a dynamic one.


def _is_open(value: ir.Value) -> bool:
    return value.shape is None or not all(map(_is_static, value.shape))


def _refusal(message: str) -> FoldryError:
    return FoldryError("invalid-options", message)
