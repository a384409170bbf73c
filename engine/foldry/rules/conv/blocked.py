"""1-D convolutions as 2-D ones, for which the runtime has kernels that need no im2col.

Those kernels keep channels in blocks. A whole region is lifted at once, so that its values can stay
in that layout from one convolution to the next, and so that it is timed only once.
"""

from graphlib import TopologicalSorter

import onnx_ir as ir

from foldry.graph.facts import Facts, facts, operand, operands, param, static_shape
from foldry.graph.operators import ELEMENTWISE, kind
from foldry.graph.parameters import windows
from foldry.rewriting import Builder, Phase, expect, rule
from foldry.rules.conv.filters import CONVOLUTIONS, has_stored_filters
from foldry.rules.conv.lifting import PER_CHANNEL, Images
from foldry.rules.conv.strips import Stretch, narrow_stretch
from foldry.runtime import threads_for

_POOLS = ("AveragePool", "MaxPool")
_ANY_RANK = ELEMENTWISE | {*_POOLS, *PER_CHANNEL}
_FEWEST_WEIGHTS = 1024
_MOST_OUTPUTS = 128
_ROWS = {"1 row": 1, "2 rows": 2, "4 rows": 4, "8 rows": 8}


# Early, so that a region is still whole, and the other rules find its convolutions in 2-D.
@rule("conv.as-2d", CONVOLUTIONS, phase=Phase.PACK)
def as_2d(first: ir.Node, g: Builder) -> dict[ir.Value, ir.Value]:
    """1-D convolutions and the operators between them -> the same on images of few rows."""
    expect(_can_lift(first) and not _follows_a_conv(operand(first, 0), first.graph))
    region = _region(first)
    expect(any(_gains(node) for node in region if node.op_type in CONVOLUTIONS))
    stretch = narrow_stretch(region) if g.opset >= 12 else None
    count = _ROWS[g.choose(*_variants(g, stretch))]

    images = Images(g, stretch if count > 1 else None, count)
    for node in region:
        images.lift(node)
    inside = set(region)
    return {
        value: g.op("Squeeze", images.row(value), axes=[2])
        for value in (node.outputs[0] for node in region)
        if value.is_graph_output() or not inside.issuperset(value.consumers())
    }


def _variants(g: Builder, stretch: Stretch | None) -> list[str]:
    """A row for each thread. A plan may have been made for another number of them."""
    if stretch and g.options.plan:
        return list(_ROWS)
    threads = threads_for(g.options.threads) if stretch else 1
    return [name for name, count in _ROWS.items() if count <= threads][-1:]


def _gains(conv: ir.Node) -> bool:
    """Whether im2col is much of the work: it is strided, or few outputs share each patch."""
    outputs, inputs, taps = static_shape(operand(conv, 1))
    if taps == 1 or outputs * inputs * taps < _FEWEST_WEIGHTS:
        return False
    return outputs <= _MOST_OUTPUTS * param(conv, "group") or windows(conv)[0].stride > 1


def _can_lift(node: ir.Node) -> bool:
    result = facts(node.outputs[0]) if len(node.outputs) == 1 else Facts()
    if result.dtype != ir.DataType.FLOAT or len(result.shape or ()) != 3:
        return False
    if any(facts(value).shape is None for value in operands(node)):
        return False
    if kind(node) in CONVOLUTIONS:
        return has_stored_filters(node)
    # An old BatchNormalization that is not `spatial` has parameters for each position.
    return kind(node) in _ANY_RANK and "spatial" not in node.attributes


def _follows_a_conv(value: ir.Value, graph: ir.Graph | None) -> bool:
    """Whether the value belongs to the region of some convolution."""
    reached, seen = [value], {value}
    for each in reached:
        if (maker := each.producer()) and maker.graph is graph and _can_lift(maker):
            if maker.op_type in CONVOLUTIONS:
                return True
            reached += [source for source in operands(maker) if source not in seen]
            seen.update(operands(maker))
    return False


def _region(first: ir.Node) -> list[ir.Node]:
    """All that can be lifted from this node on, each node after those that it reads.

    Where two regions meet, the first operand's goes on. So no node is timed twice.
    """
    reached, inside = [first], {first}
    for node in reached:
        [value] = node.outputs
        for reader in value.consumers():
            if reader not in inside and reader.graph is first.graph and _can_lift(reader):
                earlier = operands(reader)[: operands(reader).index(value)]
                if not any(_follows_a_conv(other, first.graph) for other in earlier):
                    reached.append(reader)
                    inside.add(reader)
    makers = {node: [n for n in node.predecessors() if n in inside] for node in reached}
    return list(TopologicalSorter(makers).static_order())
