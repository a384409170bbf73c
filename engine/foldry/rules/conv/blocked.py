"""1-D convolutions as 2-D ones, for which the runtime has kernels that need no im2col.

Those kernels keep channels in blocks. A whole region is lifted at once, so that its values can stay
in that layout from one convolution to the next, and so that it is timed only once.
"""

from collections.abc import Callable
from graphlib import TopologicalSorter

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import Facts, facts, operand, operands, param, shape, static, static_shape
from foldry.graph.operators import ELEMENTWISE, kind
from foldry.graph.parameters import windows
from foldry.rewriting import Builder, expect, is_private, made_by, rule
from foldry.rules.conv.filters import as_row, has_stored_filters, row_attributes
from foldry.rules.fuse.operands import number

_CONVOLUTIONS = ("Conv", "ConvTranspose")
_POOLS = ("AveragePool", "MaxPool")
_PER_CHANNEL = ("BatchNormalization", "InstanceNormalization")
_ANY_RANK = ELEMENTWISE | {*_POOLS, *_PER_CHANNEL}
_FEWEST_WEIGHTS = 1024
_NARROW = 128
_LARGEST_FACTOR = 2.0**64
"""Up to here, a factor and its reciprocal both keep their precision."""


@rule("conv.as-2d", on=_CONVOLUTIONS)
def as_2d(first: ir.Node, g: Builder) -> dict[ir.Value, ir.Value]:
    """1-D convolutions and the operators between them -> the same on images of one row."""
    expect(_can_lift(first) and not _continues_a_region(first))
    region = _region(first)
    expect(any(_gains(node) for node in region if node.op_type in _CONVOLUTIONS))
    g.choose("2d")

    rows: dict[ir.Value, ir.Value] = {}

    def row(value: ir.Value) -> ir.Value:
        if value not in rows:
            rows[value] = as_row(g, value)
        return rows[value]

    for node in region:
        rows[node.outputs[0]] = _lifted(g, node, row)
    inside = set(region)
    return {
        value: g.op("Squeeze", rows[value], axes=[2])
        for value in (node.outputs[0] for node in region)
        if value.is_graph_output() or not inside.issuperset(value.consumers())
    }


def _gains(conv: ir.Node) -> bool:
    """Whether im2col is much of the work: it is strided, or few outputs share each patch."""
    outputs, inputs, taps = static_shape(operand(conv, 1))
    if taps == 1 or outputs * inputs * taps < _FEWEST_WEIGHTS:
        return False
    return outputs <= _NARROW * param(conv, "group") or windows(conv)[0].stride > 1


def _lifted(g: Builder, node: ir.Node, row: Callable[[ir.Value], ir.Value]) -> ir.Value:
    """The node on rows, with a depthwise Conv where the runtime would leave the blocks."""
    spatial = _spatial_operands(node)
    inputs = [row(v) if v is not None and i < spatial else v for i, v in enumerate(node.inputs)]
    if node.op_type == "LeakyRelu":
        # In blocks, there is this activation only as the last step of a Conv.
        x = operand(node, 0)
        if not (made_by(x, "Conv") and is_private(x)):
            unscaled, factor = _without_factor(x)
            inputs = [_through_conv(g, row(unscaled), factor)]
    result = g.like(node, *inputs, **row_attributes(node))
    # A sum stays in blocks only if both of its terms are there.
    is_summed = any(reader.op_type == "Add" for reader in node.outputs[0].consumers())
    return _through_conv(g, result, 1) if node.op_type == "ConvTranspose" and is_summed else result


def _without_factor(x: ir.Value) -> tuple[ir.Value, float]:
    scaling = made_by(x, "Mul", "Div")
    if scaling is None or facts(operand(scaling, 0)).shape != shape(x):
        return x, 1
    given = number(operand(scaling, 1))
    if given is None or not 1 / _LARGEST_FACTOR < abs(given) < _LARGEST_FACTOR:
        return x, 1
    return operand(scaling, 0), given if scaling.op_type == "Mul" else 1 / given


def _through_conv(g: Builder, value: ir.Value, factor: float) -> ir.Value:
    channels = static(shape(value)[1])
    return g.op("Conv", value, np.full((channels, 1, 1, 1), factor, np.float32), group=channels)


def _can_lift(node: ir.Node) -> bool:
    result = facts(node.outputs[0]) if len(node.outputs) == 1 else Facts()
    if result.dtype != ir.DataType.FLOAT or len(result.shape or ()) != 3:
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
