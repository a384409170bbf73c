"""Attention on packed tokens: a Loop over the rows, each as long as it really is."""

from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import dtype, operand, operands, rank, shape, static
from foldry.graph.parameters import permutation
from foldry.rewriting import Builder, made_by, sizes
from foldry.rules.attention.pattern import Attention
from foldry.rules.padding.needs import Axes, with_rank
from foldry.rules.padding.packing import Packing


def attend_by_rows(
    g: Builder, attention: Attention, packing: Packing, packed: Callable[[ir.Value, Axes], ir.Value]
) -> ir.Value:
    result, last = attention.mix.outputs[0], rank(attention.keys) - 1
    given = (attention.queries, last - 1), (attention.keys, last), (attention.values, last - 1)
    sources = [(packed(value, (0, axis)), axis) for value, axis in given]
    sides = {value: _in_full(g, value, last + 1, packing) for value in _side_operands(attention)}
    positions = packing.positions
    # Rows are joined with their tokens first, where each is one block.
    by_token = [0, last - 1, *range(1, last - 1), last]
    widths = [static(shape(result)[axis]) for axis in by_token[2:]]

    def one_row(row: ir.Value, more: ir.Value, done: ir.Value) -> list[ir.Value]:
        start, end = (g.op("Gather", bounds, row) for bounds in (packing.starts, packing.ends))
        queries, keys, values = (_cut(g, source, axis, start, end) for source, axis in sources)
        tokens = g.op("Slice", positions, start, end)
        own = {old: _own_part(g, side, row, tokens) for old, side in sides.items()}
        own[attention.product.outputs[0]] = weights = g.op("MatMul", queries, keys)
        for node in attention.nodes[1:-1]:
            inputs = [None if value is None else own.get(value, value) for value in node.inputs]
            own[node.outputs[0]] = weights = g.like(node, *inputs)
        mixed = g.transpose(g.op("MatMul", weights, values), by_token)
        return [more, g.op("SequenceInsert", done, mixed)]

    element = ir.TensorType(dtype(result))
    inputs = [
        ir.Value(type=ir.TensorType(ir.DataType.INT64), shape=ir.Shape([])),
        ir.Value(type=ir.TensorType(ir.DataType.BOOL), shape=ir.Shape([])),
        ir.Value(type=ir.SequenceType(element)),
    ]
    # An empty first part, so that a batch of no rows has something to join.
    none = g.op("SequenceConstruct", g.constant(np.zeros([1, 0, *widths]), dtype(result)))
    rows = sizes.scalar(g, packing.grid.rows)
    parts = g.op("Loop", rows, None, none, body=g.body(inputs, one_row))
    joined = g.op("ConcatFromSequence", parts, axis=1)
    g.declare(joined, dtype(result), [1, packing.count, *widths])
    return g.transpose(joined, np.argsort(by_token).tolist())


def _cut(g: Builder, packed: ir.Value, axis: int, start: ir.Value, end: ir.Value) -> ir.Value:
    """One row. A Transpose is left until after the cut, when its data is in the cache."""
    if (transpose := made_by(packed, "Transpose")) is None:
        return g.op("Slice", packed, start, end, [axis])
    own = permutation(transpose)[axis]
    return g.like(transpose, g.op("Slice", operand(transpose, 0), start, end, [own]))


def _side_operands(attention: Attention) -> list[ir.Value]:
    """The masks, biases and factors that are more than one number."""
    inside = {node.outputs[0] for node in attention.nodes}
    read = dict.fromkeys(value for node in attention.nodes[1:-1] for value in operands(node))
    return [value for value in read if value not in inside and set(shape(value)) - {1}]


def _in_full(g: Builder, side: ir.Value, dimensions: int, packing: Packing) -> ir.Value:
    side, grid = with_rank(g, side, dimensions), packing.grid
    extents = {0: grid.rows, dimensions - 2: grid.tokens, dimensions - 1: grid.tokens}
    return packing.stretched(side, {a: n for a, n in extents.items() if shape(side)[a] != 1})


def _own_part(g: Builder, side: ir.Value, row: ir.Value, tokens: ir.Value) -> ir.Value:
    dims = shape(side)
    if dims[0] != 1:
        side = g.op("Gather", side, g.op("Unsqueeze", row, axes=[0]))
    for axis in (len(dims) - 2, len(dims) - 1):
        if dims[axis] != 1:
            side = g.op("Gather", side, tokens, axis=axis)
    return side
