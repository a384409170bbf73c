"""Chains of slices, paddings, splits and concatenations."""

from itertools import accumulate

import numpy as np
import onnx_ir as ir

from foldry.algebra import Int
from foldry.graph.facts import (
    axis_of,
    constant,
    facts,
    operand,
    operands,
    param,
    rank,
    shape,
    static,
)
from foldry.graph.parameters import END, OPEN_ENDS, Cut, cuts, pad_value, padding
from foldry.graph.usage import is_read_once
from foldry.rewriting import Builder, NoMatch, expect, is_private, made_by, producer, rule


@rule("fold.reversal", "Slice")
def reversal(node: ir.Node, g: Builder) -> ir.Value:
    """Let a backward Slice to the largest integer end at the front, as in ONNX Runtime.

    Shape inference takes it to be empty, which fails as soon as folding makes its input static.
    """
    by_axis = cuts(node)
    ends = {
        a: c._replace(end=-END) for a, c in by_axis.items() if c.step < 0 and c.end in OPEN_ENDS
    }
    expect(ends and all(None not in cut for cut in by_axis.values()))
    return g.slice(operand(node, 0), by_axis | ends)


@rule("fold.slice-chain", "Slice")
def slice_chain(node: ir.Node, g: Builder) -> ir.Value:
    """Do two Slices in one step."""
    inner = producer(operand(node, 0), "Slice")
    expect(is_private(inner.outputs[0]))
    source, merged = operand(inner, 0), cuts(inner)
    for axis, cut in cuts(node).items():
        merged[axis] = _composed(merged[axis], cut, source, axis) if axis in merged else cut
    for cut in merged.values():
        static(cut.start), static(cut.end)
    return g.slice(source, merged)


def _composed(first: Cut, second: Cut, source: ir.Value, axis: int) -> Cut:
    if first.step == second.step == 1 and min(map(static, (*first[:2], *second[:2]))) >= 0:
        start, end = static(first.start), static(first.end)
        return Cut(min(start + static(second.start), END), min(start + static(second.end), end), 1)
    offset, length = map(static, first.resolve(static(shape(source)[axis])))
    skipped, count = map(static, second.resolve(length))
    if not count:
        return Cut(0, 0, 1)
    start, step = offset + skipped * first.step, first.step * second.step
    end = start + (count - 1) * step + (1 if step > 0 else -1)
    return Cut(start, end if end >= 0 else -END, step)


@rule("fold.slice-of-concat", "Slice")
def slice_of_concat(node: ir.Node, g: Builder) -> ir.Value:
    """Take a Concat's operand, where a Slice cuts exactly that out again."""
    concat = producer(operand(node, 0), "Concat")
    axis, dims = axis_of(concat, rank(node.outputs[0])), shape(node.outputs[0])
    expect(list(cuts(node)) == [axis] and (cut := cuts(node)[axis]).step == 1)
    start, _ = cut.resolve(shape(concat.outputs[0])[axis])
    part = _part_at(g, concat, axis, start, dims[axis])
    expect(shape(part) == dims)
    return part


def _part_at(g: Builder, concat: ir.Node, axis: int, start: Int, extent: Int) -> ir.Value:
    """The operand that takes up just these positions of the result."""

    def places() -> dict[tuple[Int, Int], int]:
        extents = [shape(part)[axis] for part in operands(concat)]
        spans = zip(accumulate(extents, initial=0), extents, strict=False)
        return {span: position for position, span in enumerate(spans)}

    position = g.workspace.once_a_sweep((_part_at, concat), places).get((start, extent))
    if position is None:
        raise NoMatch
    return operand(concat, position)


@rule("fold.gather-of-stack", "Gather")
def gather_of_stack(node: ir.Node, g: Builder) -> ir.Value:
    """Take a tensor that was stacked with others, where a Gather picks it out again."""
    stack, index = operands(node)
    concat = made_by(stack, "Concat")
    layers = concat.inputs if concat else [stack]
    expect(made_by(layers[0], "Unsqueeze") and rank(index) == 0)
    axis, position, count = axis_of(node, rank(stack)), int(constant(index)), len(layers)
    expect(concat is None or axis_of(concat, rank(stack)) == axis)
    expect(shape(stack)[axis] == count and -count <= position < count)
    layer = _part_at(g, concat, axis, position % count, 1) if concat else stack
    source = operand(producer(layer, "Unsqueeze"), 0)
    expect(shape(source) == shape(node.outputs[0]))
    return source


@rule("fold.pad-chain", "Pad")
def pad_chain(node: ir.Node, g: Builder) -> ir.Value:
    """Pad with zeros once."""
    inner = producer(operand(node, 0), "Pad")
    expect(is_private(inner.outputs[0]))
    expect(all(repr(pad_value(pad)) in ("0", "0.0") for pad in (inner, node)))  # Not -0.0.
    amounts = np.array([[list(map(static, ends)) for ends in padding(p)] for p in (inner, node)])
    expect((amounts >= 0).all())
    return g.op("Pad", operand(inner, 0), pads=amounts.sum(axis=0).T.ravel().tolist())


@rule("fold.concat-chain", "Concat")
def concat_chain(node: ir.Node, g: Builder) -> ir.Value:
    """Join nested Concats in one, leave out empty operands, and undo a Split."""
    dimensions, given = rank(node.outputs[0]), operands(node)
    axis = axis_of(node, dimensions)
    if (split := made_by(given[0], "Split")) and list(split.outputs) == given:
        expect(axis_of(split, dimensions) == axis)
        return operand(split, 0)
    parts = []
    for value in given:
        inner = made_by(value, "Concat")
        # From the outermost only: step by step, a long chain would take quadratic time.
        if inner and _joins(inner, axis, dimensions) and given.count(value) == 1:
            expect(not _joins(node, axis, dimensions) or not _is_joined_again(node, axis))
            parts += _leaves(inner, axis, dimensions)
        elif facts(value).shape is None or shape(value)[axis : axis + 1] != (0,):
            parts.append(value)
    expect(parts and parts != given)
    return g.like(node, *parts)


def _joins(concat: ir.Node, axis: int, dimensions: int) -> bool:
    return is_private(concat.outputs[0]) and axis_of(concat, dimensions) == axis


def _is_joined_again(concat: ir.Node, axis: int) -> bool:
    [outer] = concat.outputs[0].consumers()
    return outer.op_type == "Concat" and axis_of(outer, rank(concat.outputs[0])) == axis


def _leaves(concat: ir.Node, axis: int, dimensions: int) -> list[ir.Value]:
    pending, leaves = operands(concat), []
    while pending:
        value = pending.pop()
        inner = made_by(value, "Concat")
        if inner and is_read_once(value) and _joins(inner, axis, dimensions):
            pending += operands(inner)
        else:
            leaves.append(value)
    return leaves[::-1]


@rule("fold.sequence-element", "SequenceAt")
def sequence_element(node: ir.Node, g: Builder) -> ir.Value:
    """Take an element of a sequence from the tensor that it came from."""
    maker = producer(operand(node, 0), "SequenceConstruct", "SplitToSequence")
    index = int(constant(operand(node, 1)).item())
    if maker.op_type == "SequenceConstruct":
        expect(-len(maker.inputs) <= index < len(maker.inputs))
        return operands(maker)[index]
    source = operand(maker, 0)
    axis = axis_of(maker, rank(source))
    sizes, keeps_axis = param(maker, "split"), param(maker, "keepdims")
    # Given a size, the standard ignores `keepdims`. The runtime does so only for a list of them.
    if sizes is None or (sizes == 1 and not keeps_axis):
        return g.op("Gather", source, [index] if keeps_axis else index, axis=axis)
    if isinstance(sizes, int):
        expect(keeps_axis and index >= 0)
        return g.slice(source, {axis: Cut(index * sizes, (index + 1) * sizes, 1)})
    expect(-len(sizes) <= index < len(sizes))
    start = sum(sizes[:index])
    return g.slice(source, {axis: Cut(start, start + sizes[index], 1)})
