"""`--ignore-padding`: outputs are zero at padded positions, which then need not be computed."""

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import facts, shape
from foldry.preparing.endings import Ending
from foldry.preparing.inferring import inferred_graph
from foldry.preparing.naming import named, quoted
from foldry_schemas.errors import FoldryError


def ignore_padding(model: ir.Model, mask_name: str) -> list[str]:
    mask = _mask(model.graph, mask_name)
    if not (ranks := _ranks_of_token_outputs(model, mask)):
        raise FoldryError(
            "cannot-comply",
            f"--ignore-padding found no output whose leading dimensions are known to be those of "
            f"{mask_name!r}, {mask.shape}. Leave it out: where no output shows the padded "
            "positions, they are skipped without it.",
        )
    note = f"The outputs {quoted(ranks)} are now 0 wherever {mask_name!r} is 0."
    ending = Ending(model, "--ignore-padding")
    real = ending.op("Cast", mask, to=int(ir.DataType.BOOL))
    for output, dimensions in ranks.items():
        features = list(range(2, dimensions))
        kept = ending.op("Unsqueeze", real, axes=features) if features else real
        if output.dtype == ir.DataType.BOOL:
            masked = ending.op("And", kept, output)
        else:
            assert output.dtype is not None
            masked = ending.op("Where", kept, output, np.zeros((), output.dtype.numpy()))
        ending.replace(output, masked, output.shape)
    return [note]


def _mask(graph: ir.Graph, name: str) -> ir.Value:
    fed = quoted(value for value in graph.inputs if not value.is_initializer())
    mask = named(name, graph.inputs, f"--ignore-padding names {name!r}, but the inputs are {fed}.")
    if not _holds_numbers(mask) or mask.shape is None or len(mask.shape) != 2:
        raise FoldryError(
            "invalid-options",
            f"--ignore-padding needs a mask of numbers with the shape [batch, tokens], but "
            f"{name!r} is {mask.type} {mask.shape}. Name the input that is 0 for padding.",
        )
    return mask


def _ranks_of_token_outputs(model: ir.Model, mask: ir.Value) -> dict[ir.Value, int]:
    """Inference decides. Where it cannot follow, an output may share the mask's dimension names."""
    twin = inferred_graph(model)
    grid = shape(twin.inputs[model.graph.inputs.index(mask)])
    assert mask.shape is not None
    ranks = {}
    for output, inferred in zip(model.graph.outputs, twin.outputs, strict=True):
        declared = list(output.shape or ())
        dims = facts(inferred).shape or [None] * len(declared)
        fits = len(dims) >= 2 and all(
            dims[axis] == grid[axis]
            or (not isinstance(dims[axis], int) and _same_name(declared, mask.shape, axis))
            for axis in (0, 1)
        )
        if fits and _holds_numbers(output) and not output.is_graph_input():
            ranks[output] = len(dims)
    return ranks


def _same_name(declared: list[int | ir.SymbolicDim], grid: ir.Shape, axis: int) -> bool:
    return declared[axis : axis + 1] == [grid[axis]] and str(grid[axis]) not in ("None", "?", "-1")


def _holds_numbers(value: ir.Value) -> bool:
    return isinstance(value.type, ir.TensorType) and value.dtype != ir.DataType.STRING
