"""The readers that need only some tokens of a tensor, and which ones.

That is worked out as the model runs, from the very tensors that do the masking. So nothing depends
on how a mask was built, and a row that is all masked needs all of its tokens.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import onnx_ir as ir

from foldry.algebra import Int
from foldry.graph.facts import axis_of, dtype, facts, operand, operands, param, rank, scalar, shape
from foldry.graph.operators import PRODUCTS, RESHAPES
from foldry.graph.parameters import cuts, reduced_axes
from foldry.rewriting import Builder, expect, reader, require, sizes
from foldry.rules.attention.pattern import Attention, with_rank

Axes = tuple[int, int]
"""Where a tensor has the batch and the tokens."""
_DROWNED = 9000.0
"""A bias this far below its row's largest leaves a weight of 0. The mildest masks use 10000."""
_LAYERS = PRODUCTS | {"Conv", "Einsum"}
_MOST_MASK_VALUES = 200


@dataclass(frozen=True)
class Grid:
    rows: Int
    tokens: Int

    def axes_in(self, value: ir.Value, token_axis: int | None = None) -> Axes:
        """A guess where sizes are ambiguous: a wrong one only finds less to leave out."""
        dims = list(enumerate(shape(value)))
        found = [
            (row, token)
            for row, rows in dims
            for token, tokens in dims
            if (rows, tokens) == (self.rows, self.tokens) and row != token
            if token_axis in (None, token)
        ]
        expect(found)
        return found[0]


@dataclass(frozen=True)
class Need:
    key: Hashable
    """Needs with equal keys are for the same tokens."""
    reads: Sequence[ir.Value]
    """What it takes to know the tokens."""
    idle: Callable[[Builder], ir.Value]
    """Builds floats that broadcast to the grid: 1 for a token that is not needed, else 0."""


def keys_needed(attention: Attention) -> Need:
    """The keys that some query gives any weight: those not drowned when all scores are zero."""
    steps = attention.adjustments
    masks = [value for step in steps for value in step.others if not facts(value).fixed]
    expect(any(map(is_a_mask, masks)))
    biased = False
    for step in steps:
        if step.node.op_type in ("Mul", "Div") and biased:
            factor = abs(scalar(step.others[0]) or 0)
            tame = 0 < factor <= 1 if step.node.op_type == "Mul" else factor >= 1
            require(tame, "the scores are amplified together with their mask")
        biased |= step.node.op_type in ("Add", "Sub", "Sum")

    def idle(g: Builder) -> ir.Value:
        bias = g.constant(0, dtype(attention.product.outputs[0]))
        for step in steps:
            inputs = list(step.node.inputs)
            inputs[step.position] = bias
            bias = g.like(step.node, *inputs)
        dimensions = rank(attention.softmax.outputs[0])
        return _drowned(g, with_rank(g, bias, dimensions), (0, dimensions - 1))

    return Need(
        tuple((step.node.op_type, step.position, *step.others) for step in steps), masks, idle
    )


def needs_of(node: ir.Node, grid: Grid) -> Iterator[tuple[int, Axes, Need]]:
    """The operands, by position, of which this node needs only some tokens."""
    if node.domain or (finder := _FINDERS.get(node.op_type)) is None:
        return
    for position, axes, idle in finder(node, grid):
        chooser = node.outputs[0].consumers()[0] if node.op_type in RESHAPES else node
        reads = [value for i, value in enumerate(operands(chooser)) if i != position]
        yield position, axes, Need((node, position), reads, idle)


_Found = Iterator[tuple[int, Axes, Callable[[Builder], ir.Value]]]


def _masked(node: ir.Node, grid: Grid) -> _Found:
    """x * mask and Where(mask, x, y); and x + bias on its way into a maximum over the tokens."""
    result, given = node.outputs[0], operands(node)
    for position, value in enumerate(given):
        other = given[0] if node.op_type == "Where" else given[1 - position]
        if value is other or shape(value) != shape(result) or not is_a_mask(other):
            continue
        axes = grid.axes_in(value)
        if node.op_type in ("Add", "Sub"):
            expect(axes[1] in reduced_axes(reader(result, "ReduceMax")))
            expect(node.op_type == "Add" or position == 0)
        yield position, axes, partial(_masked_out, node, position, other, axes)


def _masked_out(node: ir.Node, position: int, mask: ir.Value, axes: Axes, g: Builder) -> ir.Value:
    mask = with_rank(g, mask, rank(node.outputs[0]))
    if node.op_type in ("Add", "Sub"):
        return _drowned(g, mask if node.op_type == "Add" else g.op("Neg", mask), axes)
    chosen = g.op("Cast", mask, to=int(ir.DataType.BOOL))
    return _everywhere(g, chosen if position == 2 else g.op("Not", chosen), axes)


def _weighted(node: ir.Node, grid: Grid) -> _Found:
    """mask @ x."""
    mask, value = operands(node)
    expect(rank(mask) == rank(value) == 3 and is_a_mask(mask))
    expect(grid.axes_in(value, 1) == (0, 1))
    yield 1, (0, 1), partial(_masked_out, node, 1, mask, (0, 2))


def _selected(node: ir.Node, grid: Grid) -> _Found:
    """The same tokens of every row, or with GatherND each row's own."""
    source = operand(node, 0)
    if node.op_type == "GatherND":
        expect(shape(operand(node, 1))[-1] + param(node, "batch_dims", 0) == 2)
        expect(grid.axes_in(source, 1) == (0, 1))
        yield 0, (0, 1), partial(_unread, grid, lambda g, ids: g.like(node, ids, operand(node, 1)))
    elif node.op_type == "Gather":
        axes = grid.axes_in(source, axis_of(node, rank(source)))
        yield (
            0,
            axes,
            partial(_unread, grid, lambda g, ids: g.like(node, ids, operand(node, 1), axis=1)),
        )
    else:
        by_axis = cuts(node)
        axes = grid.axes_in(
            source, next((a for a in by_axis if shape(source)[a] == grid.tokens), -1)
        )
        expect(None not in (cut := by_axis[axes[1]]))
        yield 0, axes, partial(_unread, grid, lambda g, ids: g.slice(ids, {1: cut}))


def _flattened(node: ir.Node, grid: Grid) -> _Found:
    """Each row's own token, by a Gather from all rows' tokens in one line."""
    source, flat = operand(node, 0), node.outputs[0]
    gather = reader(flat, "Gather")
    expect(gather.inputs[0] is flat and axis_of(gather, rank(flat)) == 0)
    expect(grid.axes_in(source, 1) == (0, 1) and shape(flat)[0] == grid.rows * grid.tokens)

    def select(g: Builder, ids: ir.Value) -> ir.Value:
        return g.like(gather, g.op("Reshape", ids, [-1]), operand(gather, 1), axis=0)

    yield 0, (0, 1), partial(_unread, grid, select)


_FINDERS = {
    **dict.fromkeys(("Mul", "Where", "Add", "Sub"), _masked),
    **dict.fromkeys(("Gather", "GatherND", "Slice"), _selected),
    **dict.fromkeys(RESHAPES, _flattened),
    "MatMul": _weighted,
}


def _unread(grid: Grid, select: Callable[[Builder, ir.Value], ir.Value], g: Builder) -> ir.Value:
    """Make the same selection from the tokens' own numbers, and see which it leaves."""
    count, both = grid.rows * grid.tokens, [grid.rows, grid.tokens]
    numbers = g.op("Range", g.constant(0, ir.DataType.INT64), sizes.scalar(g, count), 1)
    read = g.op("Reshape", select(g, g.reshape(numbers, both)), [-1])
    ones = g.op("Expand", g.constant(1, ir.DataType.FLOAT), [count])
    zeros = g.op("ConstantOfShape", g.op("Shape", read))
    return g.reshape(g.op("ScatterElements", ones, read, zeros), both)


def _drowned(g: Builder, bias: ir.Value, axes: Axes) -> ir.Value:
    bias = g.op("Cast", bias, to=int(ir.DataType.FLOAT))
    # Where all are -inf the difference is NaN, which is not less than anything.
    lead = g.op("Sub", bias, g.op("ReduceMax", bias, axes=[axes[1]]))
    return _everywhere(g, g.op("Less", lead, -_DROWNED), axes)


def _everywhere(g: Builder, condition: ir.Value, axes: Axes) -> ir.Value:
    """Whether it holds along all the other axes."""
    holds = g.op("Cast", condition, to=int(ir.DataType.FLOAT))
    if others := [axis for axis in range(rank(condition)) if axis not in axes]:
        holds = g.op("ReduceMin", holds, axes=others, keepdims=0)
    return g.transpose(holds, [0, 1] if axes[0] < axes[1] else [1, 0])


def is_a_mask(value: ir.Value) -> bool:
    """Whether it comes from the contents of an input, by way of no layer."""
    reached, from_input = [value], False
    for each in reached:
        from_input |= each.is_graph_input()
        node = each.producer()
        if node is None or facts(each).fixed or node.op_type in ("Shape", "Size"):
            continue
        if node.op_type in _LAYERS or len(reached) > _MOST_MASK_VALUES:
            return False
        reached += [source for source in operands(node) if source not in reached]
    return from_input
