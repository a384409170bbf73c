"""Follows the columns of a projection through changes of layout.

A map of columns is an array of their numbers that broadcasts to a tensor. It has extent 1 along the
axes on which the column stays the same, such as the batch and the tokens.
"""

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import Shape, axis_of, constant, operand, product, shape, static
from foldry.graph.operators import RESHAPES
from foldry.graph.parameters import cuts, permutation
from foldry.rewriting import expect
from foldry.weights import Array

LAYOUTS = RESHAPES | {"Transpose"}
SELECTIONS = frozenset({"Gather", "Slice", "Split"})


def all_columns(value: ir.Value) -> Array:
    *leading, width = shape(value)
    return np.arange(static(width)).reshape(*[1] * len(leading), -1)


def carried(columns: Array, result: ir.Value) -> Array:
    """The map for the result of a layout change or a selection, given that of its source."""
    node = result.producer()
    assert node is not None
    source = shape(operand(node, 0))
    if node.op_type == "Transpose":
        return columns.transpose(permutation(node))
    if node.op_type in RESHAPES:
        return _reshaped(columns, source, shape(result))
    for axis, positions in _selected(node, result).items():
        if columns.shape[axis] != source[axis]:
            positions = np.zeros([1] * positions.ndim, int)
        columns = columns.take(positions, axis)
    return columns


def _selected(node: ir.Node, result: ir.Value) -> dict[int, Array]:
    source = shape(operand(node, 0))
    if node.op_type == "Slice":
        spans = {axis: (cut.step, *cut.resolve(source[axis])) for axis, cut in cuts(node).items()}
        return {a: static(at) + step * np.arange(static(n)) for a, (step, at, n) in spans.items()}
    axis = axis_of(node, len(source))
    if node.op_type == "Gather":
        return {axis: constant(operand(node, 1))}
    earlier = node.outputs[: node.outputs.index(result)]
    first = sum(static(shape(part)[axis]) for part in earlier)
    return {axis: first + np.arange(static(shape(result)[axis]))}


def _reshaped(columns: Array, before: Shape, after: Shape) -> Array:
    """Each new axis must lie among the old ones that vary, or among those that do not."""
    expect(0 not in before)
    old_starts = [product(before[:axis]) for axis in range(len(before) + 1)]
    new_starts = [product(after[:axis]) for axis in range(len(after) + 1)]
    dims, axis = [1] * len(after), 0
    while axis < len(before):
        end = axis
        while end < len(before) and columns.shape[end] == before[end]:
            end += 1
        if product(before[axis:end]) != 1:
            expect(old_starts[axis] in new_starts and old_starts[end] in new_starts)
            first, last = new_starts.index(old_starts[axis]), new_starts.index(old_starts[end])
            dims[first:last] = map(static, after[first:last])
        axis = end + 1
    return columns.reshape(dims)
