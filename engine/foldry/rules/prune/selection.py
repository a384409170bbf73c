"""Moves a Slice or a Gather back to where the positions that it drops were last needed."""

from collections.abc import Callable
from dataclasses import dataclass

import onnx_ir as ir

from foldry.algebra import Int, bounds
from foldry.graph.facts import (
    NotKnown,
    axis_of,
    constant,
    is_constant,
    operand,
    operands,
    rank,
    shape,
    static,
)
from foldry.graph.flow import Flow, flow
from foldry.graph.operators import RESHAPES
from foldry.graph.parameters import END, Cut, cuts
from foldry.graph.usage import times_read
from foldry.rewriting import Builder, NoMatch, expect, rule
from foldry.rewriting.resized import resized

_ONLY_MOVES = RESHAPES | {"Concat", "Gather", "Pad", "Slice", "Split"}
_FEW = 64
"""So many positions are taken to be a small part of an axis whose extent is not known."""


@dataclass(frozen=True)
class Selection:
    """Some positions of an axis."""

    take: Callable[[ir.Value, int], ir.Value]
    count: Int
    at_an_end: bool
    """Whether it is just the first or the last, which an operand that is broadcast has too."""


@rule("prune.gather", "Gather")
def prune_gather(node: ir.Node, g: Builder) -> ir.Value:
    """Compute only the positions that a Gather reads, as far back as they stay apart."""
    source, indices = operands(node)
    expect(source.producer() is not None and rank(indices) < 2)
    axis, count = axis_of(node, rank(source)), static(shape(indices)[0] if rank(indices) else 1)
    expect(is_a_small_part(count, shape(source)[axis]))
    at_an_end = is_constant(indices) and constant(indices).ravel().tolist() in ([0], [-1])

    def take(value: ir.Value, own_axis: int) -> ir.Value:
        return g.op("Gather", value, g.reshape(indices, [count]), axis=own_axis)

    result = _selected(g, node, axis, Selection(take, count, at_an_end))
    return result if rank(indices) else g.op("Squeeze", result, axes=[axis])


@rule("prune.slice", "Slice")
def prune_slice(node: ir.Node, g: Builder) -> ir.Value:
    """Compute only the positions that a Slice reads, as far back as they stay apart."""
    source, by_axis = operand(node, 0), cuts(node)
    expect(source.producer() is not None)
    for cut in by_axis.values():
        expect(cut.start is not None and cut.end is not None)
    for axis, cut in by_axis.items():
        count = shape(node.outputs[0])[axis]
        if abs(cut.step) == 1 and not is_a_small_part(count, shape(source)[axis]):
            continue

        def take(value: ir.Value, own_axis: int, cut: Cut = cut) -> ir.Value:
            return g.slice(value, {own_axis: cut})

        try:
            at_an_end = cut in (Cut(0, 1, 1), Cut(-1, END, 1))
            result = _selected(g, node, axis, Selection(take, count, at_an_end))
        except NoMatch:
            continue
        others = {other: cut for other, cut in by_axis.items() if other != axis}
        return g.slice(result, others) if others else result
    raise NoMatch


def only_moves(node: ir.Node) -> bool:
    return node.op_type in _ONLY_MOVES


def is_a_small_part(count: Int, extent: Int) -> bool:
    """Whether the work saved is worth copying the operands."""
    most = bounds(count)[1]
    return 4 * most <= 3 * extent if isinstance(extent, int) else most <= _FEW


def _selected(g: Builder, root: ir.Node, axis: int, selection: Selection) -> ir.Value:
    # A single position saves nothing, and a reshape does not say which of several such axes it is.
    expect(shape(operand(root, 0))[axis] != 1)
    expect(selection.count != 0)  # Pools and convolutions refuse an empty input.
    region = _region(root, axis, selection)
    expect(not all(map(only_moves, region)))
    narrow: dict[tuple[ir.Value, int], ir.Value] = {}
    for node, (own_axis, sources) in reversed(region.items()):
        inputs = list(node.inputs)
        for position, source_axis in sources.items():
            key = operand(node, position), source_axis
            inputs[position] = narrow[key] = narrow.get(key) or selection.take(*key)
        count = shape(inputs[0])[sources[0]] if inputs[0] and 0 in sources else selection.count
        results = resized(
            g, node, inputs, {own_axis: selection.count if node.op_type == "Expand" else count}
        )
        narrow.update(
            ((old, own_axis), new) for old, new in zip(node.outputs, results, strict=True)
        )
    return narrow[operand(root, 0), axis]


def _region(root: ir.Node, axis: int, selection: Selection) -> dict[ir.Node, tuple[int, Flow]]:
    """The nodes of which nothing but the selection is read, last first, with their axes."""
    region: dict[ir.Node, tuple[int, Flow]] = {}
    demands: dict[ir.Node, list[int]] = {}
    pending = [(operand(root, 0), axis)]
    while pending:
        value, wanted = pending.pop()
        node = value.producer()
        if node is None or node.graph is not root.graph:
            continue
        axes = demands.setdefault(node, [])
        axes.append(wanted)
        if len(axes) < times_read(node) or len(set(axes)) > 1:
            continue
        try:
            sources, extent = flow(node, wanted), shape(value)[wanted]
            extents = {shape(operand(node, position))[own] for position, own in sources.items()}
        except NotKnown:
            continue
        if extents <= {extent} or selection.at_an_end:
            region[node] = wanted, sources
            pending += [(operand(node, position), own) for position, own in sources.items()]
    return region
