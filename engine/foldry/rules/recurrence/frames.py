"""The input of one step, as a position along the time axis of a tensor."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from foldry.algebra import Int, at_most
from foldry.graph.facts import (
    NotKnown,
    Shape,
    axis_of,
    elements,
    operand,
    param,
    product,
    rank,
    shape,
    static,
)
from foldry.graph.operators import RESHAPES
from foldry.graph.parameters import Cut, cuts, permutation
from foldry.rewriting import Builder, NoMatch, expect, made_by, producer

Integers = Callable[[ir.Value], list[Int]]
"""Gives the elements of an index tensor, which may be in terms of a loop's counter."""


class Frame(NamedTuple):
    """The elements at `position` on an axis of `sequence`, when that is reshaped to `dims`."""

    sequence: ir.Value
    dims: Shape
    axis: int
    position: Int

    @property
    def own_dims(self) -> Shape:
        return self.dims[: self.axis] + self.dims[self.axis + 1 :]


def fixed_integers(value: ir.Value) -> list[Int]:
    return [static(element) for element in elements(value).flat]


def unreshaped(value: ir.Value) -> ir.Value:
    while node := made_by(value, *RESHAPES):
        value = operand(node, 0)
    return value


def frame_at(sequence: ir.Value, axis: int, position: Int) -> Frame:
    """A frame, seen through transposes that only move the time axis."""
    while node := made_by(sequence, "Transpose"):
        others = permutation(node)
        moved = others.pop(axis)
        if others != sorted(others):
            break
        sequence, axis = operand(node, 0), moved
    return Frame(sequence, shape(sequence), axis, position)


def frame_of(value: ir.Value, integers: Integers = fixed_integers) -> Frame | None:
    """The frame whose elements the value has, in the same order."""
    try:
        frame = _picked(unreshaped(value), integers)
        return frame if product(frame.own_dims) == product(shape(value)) else None
    except (NoMatch, NotKnown):
        return None


def _picked(value: ir.Value, integers: Integers) -> Frame:
    node = producer(value, "Gather", "Slice", "Split")
    whole = operand(node, 0)
    if node.op_type == "Slice":
        return frame_at(whole, *_cut_position(node, integers))
    if node.op_type == "Split":
        axis = axis_of(node, rank(whole))
        sizes, part = param(node, "split"), value.index() or 0
        expect(shape(value)[axis] == 1 if sizes else shape(whole)[axis] == len(node.outputs))
        return frame_at(whole, axis, sum(sizes[:part]) if sizes else part)
    positions = integers(operand(node, 1))
    expect(len(positions) == 1)
    return frame_at(whole, axis_of(node, rank(whole)), positions[0])


def cuts_with(node: ir.Node, integers: Integers) -> dict[int, Cut]:
    """A Slice's cuts, with the bounds that only `integers` knows."""
    by_axis = cuts(node)
    if not any(None in cut for cut in by_axis.values()):
        return by_axis
    bounds = zip(by_axis.items(), *(integers(operand(node, i)) for i in (1, 2)), strict=True)
    return {axis: Cut(start, end, cut.step) for (axis, cut), start, end in bounds}


def _cut_position(node: ir.Node, integers: Integers) -> tuple[int, Int]:
    dims, by_axis = shape(operand(node, 0)), cuts_with(node, integers)
    partial = {a: cut for a, cut in by_axis.items() if cut.resolve(dims[a]) != (0, dims[a])}
    expect(len(partial) == 1)
    [(axis, cut)] = partial.items()
    # Whether the one element exists is left to the reader, whose size says so.
    if cut.step == 1 and cut.start is not None and cut.end == cut.start + 1:
        expect(at_most(0, cut.start))
        return axis, cut.start
    start, count = cut.resolve(dims[axis])
    expect(count == 1)
    return axis, start


def time_major(g: Builder, frame: Frame) -> ir.Value:
    """All frames of the frame's sequence, along the first axis."""
    order = [frame.axis, *(axis for axis in range(len(frame.dims)) if axis != frame.axis)]
    return g.transpose(g.reshape(frame.sequence, frame.dims), order)


def run_of(g: Builder, frames: Sequence[Frame]) -> ir.Value | None:
    """Frames at fixed positions along a new first axis, if they are all of one sequence."""
    first = frames[0]
    if any(frame._replace(position=first.position) != first for frame in frames):
        return None
    positions = [static(frame.position) for frame in frames]
    whole = time_major(g, first)
    if first.dims[first.axis] == len(frames) and positions == list(range(len(frames))):
        return whole
    return g.op("Gather", whole, np.array(positions, np.int64), axis=0)


def stacked_along(g: Builder, frames: ir.Value, axis: int) -> ir.Value:
    """Move the first axis to this place."""
    order = list(range(1, rank(frames)))
    order.insert(axis, 0)
    return g.transpose(frames, order)


def joined_along(g: Builder, frames: ir.Value, axis: int) -> ir.Value:
    """The frames along the first axis, concatenated on this axis of their own."""
    count, *dims = shape(frames)
    if dims[axis] == 1:
        return stacked_along(g, g.op("Squeeze", frames, axes=[axis + 1]), axis)
    dims[axis] *= count
    return g.reshape(stacked_along(g, frames, axis), dims)
