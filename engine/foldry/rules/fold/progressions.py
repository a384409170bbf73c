"""Integer tensors that count along their axes, as masks are built from."""

from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from foldry.algebra import Int, at_most
from foldry.graph.facts import (
    NotKnown,
    Shape,
    axis_of,
    constant,
    dtype,
    elements,
    facts,
    is_literal,
    operand,
    operands,
    param,
    product,
    rank,
    shape,
)
from foldry.graph.flow import flow
from foldry.graph.operators import RESHAPES
from foldry.rewriting import Builder, NoMatch, expect, producer, rule
from foldry.weights import Array

_MOST_STEPS = 8
_MOST_STORED = 1 << 20
_ORDERS = {"Greater": (1, 1), "GreaterOrEqual": (1, 0), "Less": (-1, 1), "LessOrEqual": (-1, 0)}
"""(sign, least): the comparison of a with b says that sign * (a - b) >= least."""


class Progression(NamedTuple):
    """The element at an index is `first + index . strides`. Axes are counted from the back."""

    first: Int
    strides: dict[int, Int]

    def times(self, factor: Int) -> "Progression":
        return Progression(self.first * factor, {a: s * factor for a, s in self.strides.items()})

    def plus(self, other: "Progression") -> "Progression":
        axes = sorted({*self.strides, *other.strides})
        strides = {axis: self.strides.get(axis, 0) + other.strides.get(axis, 0) for axis in axes}
        return Progression(self.first + other.first, strides)

    def is_at_least(self, least: Int, dims: Shape) -> bool:
        lowest = self.first
        for axis, stride in self.strides.items():
            if at_most(stride, -1):
                lowest += stride * (dims[axis] - 1)
            elif not at_most(0, stride):
                return False
        return at_most(least, lowest)


@rule("fold.decided-comparison", _ORDERS)
def decided_comparison(node: ir.Node, g: Builder) -> ir.Value:
    """Replace a comparison of ranges that gives the same at every position."""
    (sign, least), dims = _ORDERS[node.op_type], shape(node.outputs[0])
    left, right = (_broadcast(value, dims) for value in operands(node))
    lead = left.plus(right.times(-1)).times(sign)
    holds = lead.is_at_least(least, dims)
    expect(lead.strides and (holds or lead.times(-1).is_at_least(1 - least, dims)))
    return g.op("ConstantOfShape", list(dims), value=np.array([holds]))


@rule("fold.gather-in-order", ("Gather", "GatherND"))
def gather_in_order(node: ir.Node, g: Builder) -> ir.Value:
    """Replace a Gather or GatherND of every element in order with a Reshape."""
    source, indices = operands(node)
    expect(rank(indices) > 1 and product(shape(source)) == product(shape(node.outputs[0])))
    if node.op_type == "Gather":
        grid, extents = shape(indices), [shape(source)[axis_of(node, rank(source))]]
        coordinates = [_progression(indices)]
    else:
        expect(not param(node, "batch_dims"))
        grid, coordinates = shape(indices)[:-1], _coordinates(indices)
        extents = list(shape(source)[: len(coordinates)])
    place = Progression(0, {})
    for coordinate, extent in zip(coordinates, extents, strict=True):
        expect(coordinate.is_at_least(0, grid))
        place = place.times(extent).plus(coordinate)
    expect(place.first == 0 and product(grid) == product(extents))
    for axis in range(-len(grid), 0):
        expect(grid[axis] == 1 or place.strides.get(axis) == product(grid[axis:][1:]))
    return g.reshape(source, shape(node.outputs[0]))


def _coordinates(indices: ir.Value) -> list[Progression]:
    """One for each entry of the last axis."""
    if is_literal(indices):
        return [_of_array(each) for each in np.moveaxis(constant(indices), -1, 0)]
    stack = producer(indices, "Concat")
    expect(axis_of(stack, rank(indices)) == rank(indices) - 1)
    expect(all(shape(part) == (*shape(indices)[:-1], 1) for part in operands(stack)))
    parts = map(_progression, operands(stack))
    return [Progression(first, {a + 1: s for a, s in strides.items()}) for first, strides in parts]


def _progression(value: ir.Value, steps: int = _MOST_STEPS) -> Progression:
    """No axis of extent 1 has a stride, so that it can be broadcast."""
    expect(steps and dtype(value) == ir.DataType.INT64)
    if is_literal(value):
        expect(at_most(product(shape(value)), _MOST_STORED))
        return _of_array(constant(value))
    if set(shape(value)) <= {1}:
        return Progression(_single(value), {})
    node = producer(value, "Range", "Add", "Sub", "Mul", "Expand", *RESHAPES)
    if node.op_type == "Range":
        return Progression(_single(operand(node, 0)), {-1: _single(operand(node, 2))})
    if node.op_type in RESHAPES:
        source = operand(node, 0)
        first, strides = _progression(source, steps - 1)
        long = [axis for axis, dim in enumerate(shape(value)) if dim != 1]
        moved = {flow(node, axis)[0] - rank(source): axis - rank(value) for axis in long}
        expect(strides.keys() <= moved.keys())
        return Progression(first, {moved[axis]: stride for axis, stride in strides.items()})
    given = operands(node)[: 1 if node.op_type == "Expand" else 2]
    return _combined(node.op_type, [_broadcast(each, shape(value), steps - 1) for each in given])


def _broadcast(value: ir.Value, dims: Shape, steps: int = _MOST_STEPS) -> Progression:
    """As an operand for a result of these dimensions. Another extent may turn out to be 1."""
    found = _progression(value, steps)
    expect(all(shape(value)[axis] == dims[axis] for axis in found.strides))
    return found


def _combined(op_type: str, parts: list[Progression]) -> Progression:
    match op_type, parts:
        case "Expand", [only]:
            return only
        case "Add" | "Sub", [left, right]:
            return left.plus(right if op_type == "Add" else right.times(-1))
        case "Mul", [left, right] if not (left.strides and right.strides):
            return left.times(right.first) if left.strides else right.times(left.first)
    raise NoMatch


def _single(value: ir.Value) -> Int:
    known: Int | None = None if facts(value).elements is None else elements(value).item()
    if known is None:
        raise NotKnown
    return known


def _of_array(array: Array) -> Progression:
    expect(array.size and np.abs(array.astype(np.float64)).max() < 2**31)
    strides: dict[int, Int] = {}
    for axis in range(-array.ndim, 0):
        if (steps := np.diff(array, axis=axis)).size:
            expect(steps.min() == steps.max())
            strides[axis] = int(steps.flat[0])
    return Progression(int(array.flat[0]), strides)
