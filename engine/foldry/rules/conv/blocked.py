"""1-D convolutions as 2-D ones, for which the runtime has kernels that need no im2col.

Those kernels keep channels in blocks. A whole region is lifted at once, so that its values can stay
in that layout from one convolution to the next, and so that it is timed only once.
"""

from graphlib import TopologicalSorter

import onnx_ir as ir

from foldry.graph.facts import facts, operand, operands, static_shape
from foldry.graph.operators import ELEMENTWISE, kind
from foldry.rewriting import Builder, expect, rule
from foldry.rules.conv.filters import as_row, has_stored_filters, row_attributes

_CONVOLUTIONS = ("Conv", "ConvTranspose")
_POOLS = ("AveragePool", "MaxPool")
_PER_CHANNEL = ("BatchNormalization", "InstanceNormalization")
_ANY_RANK = ELEMENTWISE | {*_POOLS, *_PER_CHANNEL}
_FEWEST_WEIGHTS = 1024
"""Of the filters wider than one position. Pointwise ones are plain products in either form."""


@rule("conv.as-2d", on=_CONVOLUTIONS)
def as_2d(first: ir.Node, g: Builder) -> dict[ir.Value, ir.Value]:
    """1-D convolutions and the operators between them -> the same on images of one row."""
    expect(_can_lift(first) and not _continues_a_region(first))
    region = _region(first)
    filters = [static_shape(operand(n, 1)) for n in region if n.op_type in _CONVOLUTIONS]
    expect(sum(m * n * taps for m, n, taps in filters if taps > 1) >= _FEWEST_WEIGHTS)
    g.choose("2d")

    rows: dict[ir.Value, ir.Value] = {}

    def row(value: ir.Value) -> ir.Value:
        if value not in rows:
            rows[value] = as_row(g, value)
        return rows[value]

    for node in region:
        lifted = _spatial_operands(node)
        inputs = [row(v) if v is not None and i < lifted else v for i, v in enumerate(node.inputs)]
        rows[node.outputs[0]] = g.like(node, *inputs, **row_attributes(node))
    inside = set(region)
    return {
        value: g.op("Squeeze", rows[value], axes=[2])
        for value in (node.outputs[0] for node in region)
        if value.is_graph_output() or not inside.issuperset(value.consumers())
    }


def _can_lift(node: ir.Node) -> bool:
    if len(node.outputs) != 1 or len(facts(node.outputs[0]).shape or ()) != 3:
        return False
    if any(facts(value).shape is None for value in operands(node)):
        return False
    if kind(node) in _CONVOLUTIONS:
        return has_stored_filters(node)
    # An old BatchNormalization that is not `spatial` has parameters for each position.
    return kind(node) in _ANY_RANK and "spatial" not in node.attributes


def _spatial_operands(node: ir.Node) -> int:
    """How many operands, from the first, have the axis along which the filters slide."""
    if node.op_type in _CONVOLUTIONS:
        return 2
    return 1 if node.op_type in _PER_CHANNEL else len(node.inputs)


def _continues_a_region(conv: ir.Node) -> bool:
    """Whether an earlier convolution has been asked about this one already."""
    reached, seen = [conv], {conv}
    for node in reached:
        for maker in (value.producer() for value in operands(node)):
            if maker and maker not in seen and maker.graph is conv.graph and _can_lift(maker):
                if maker.op_type in _CONVOLUTIONS:
                    return True
                seen.add(maker)
                reached.append(maker)
    return False


def _region(first: ir.Node) -> list[ir.Node]:
    """All that can be lifted from this node on, each node after those that it reads."""
    makers: dict[ir.Node, list[ir.Node]] = {first: []}
    reached = [first]
    for node in reached:
        for reader in node.outputs[0].consumers():
            if reader.graph is first.graph and _can_lift(reader):
                if reader not in makers:
                    reached.append(reader)
                makers.setdefault(reader, []).append(node)
    return list(TopologicalSorter(makers).static_order())
