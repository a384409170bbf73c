"""Attention on packed tokens: row by row at their real lengths, or spread out over the grid."""

from collections.abc import Callable, Mapping, Sequence

import onnx_ir as ir

from foldry.graph.facts import Shape, dtype, operand, product, rank, shape, static
from foldry.graph.parameters import permutation
from foldry.rewriting import Builder, made_by, sizes
from foldry.rules.attention.pattern import Attention, with_rank
from foldry.rules.padding.needs import Axes
from foldry.rules.padding.packing import Packing

_LOOPS_CARRY_SEQUENCES_SINCE = 13
_Sources = Sequence[tuple[ir.Value, int]]
"""The packed queries, keys and values, each with its token axis."""


def attend(
    g: Builder, attention: Attention, packing: Packing, packed: Callable[[ir.Value, Axes], ir.Value]
) -> ir.Value:
    result, last = attention.mix.outputs[0], rank(attention.keys) - 1
    given = (attention.queries, last - 1), (attention.keys, last), (attention.values, last - 1)
    sources = [(packed(value, (0, axis)), axis) for value, axis in given]

    def on_the_grid() -> list[ir.Value]:
        spread = [packing.spread(source, (0, axis)) for source, axis in sources]
        return [_by_token(g, packing.pack(_again(g, attention, spread, {}), (0, last - 1)))]

    widths = shape(result)[1:-2] + shape(result)[-1:]
    if g.opset < _LOOPS_CARRY_SEQUENCES_SINCE or not all(isinstance(n, int) for n in widths):
        [mixed] = on_the_grid()
    else:
        mixed = g.op(
            "If",
            packing.rows_pay(heads=static(product(widths[:-1]))),
            then_branch=g.body([], lambda: [_by_rows(g, attention, packing, sources, widths)]),
            else_branch=g.body([], on_the_grid),
        )
    g.declare(mixed, dtype(result), [1, packing.count, *widths])
    return g.transpose(mixed, [0, *range(2, last), 1, last])


def _again(
    g: Builder, attention: Attention, given: list[ir.Value], sides: Mapping[ir.Value, ir.Value]
) -> ir.Value:
    """The attention on other queries, keys and values, and with some other masks."""
    queries, keys, values = given
    return g.op("MatMul", attention.weights_from(g, g.op("MatMul", queries, keys), sides), values)


def _by_token(g: Builder, mixed: ir.Value) -> ir.Value:
    """With the tokens before the heads, so that each row is one block."""
    last = rank(mixed) - 1
    return g.transpose(mixed, [0, last - 1, *range(1, last - 1), last])


def _by_rows(
    g: Builder, attention: Attention, packing: Packing, sources: _Sources, widths: Shape
) -> ir.Value:
    element, dimensions = dtype(attention.mix.outputs[0]), rank(attention.keys)
    sides = {side: _in_full(g, side, dimensions, packing) for side in attention.sides}

    def one_row(row: ir.Value, more: ir.Value, done: ir.Value) -> list[ir.Value]:
        start, end = (g.op("Gather", bounds, row) for bounds in (packing.starts, packing.ends))
        given = [_cut(g, source, axis, start, end) for source, axis in sources]
        tokens = g.op("Slice", packing.positions, start, end)
        own = {old: _own_part(g, side, row, tokens) for old, side in sides.items()}
        return [more, g.op("SequenceInsert", done, _by_token(g, _again(g, attention, given, own)))]

    rows, none = sizes.scalar(g, packing.grid.rows), g.op("SequenceEmpty", dtype=int(element))
    body = g.loop_body(one_row, ir.SequenceType(ir.TensorType(element)))
    parts = g.op("Loop", rows, None, none, body=body)
    joined = g.op("ConcatFromSequence", parts, axis=1)
    return g.declare(joined, element, [1, packing.count, *widths])


def _cut(g: Builder, packed: ir.Value, axis: int, start: ir.Value, end: ir.Value) -> ir.Value:
    """One row. A Transpose is left until after the cut, when its data is in the cache."""
    if (transpose := made_by(packed, "Transpose")) is None:
        return g.op("Slice", packed, start, end, [axis])
    own = permutation(transpose)[axis]
    return g.like(transpose, g.op("Slice", operand(transpose, 0), start, end, [own]))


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
