"""The nodes of a 1-D region, rebuilt on images in the spelling that the runtime keeps in blocks."""

from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import facts, number, operand, shape
from foldry.rewriting import Builder, is_private, made_by
from foldry.rules.conv.filters import CONVOLUTIONS, as_row, depthwise, row_attributes
from foldry.rules.conv.strips import Stretch

PER_CHANNEL = ("BatchNormalization", "InstanceNormalization")
_LARGEST_FACTOR = 2.0**64
"""Up to here, a factor and its reciprocal both keep their precision."""


class Images:
    """The lifted values: each as one row, or as strips, or both."""

    def __init__(self, g: Builder, stretch: Stretch | None, count: int) -> None:
        self._g, self._stretch, self._count = g, stretch, count
        self._rows: dict[ir.Value, ir.Value] = {}
        self._strips: dict[ir.Value, ir.Value] = {}

    def lift(self, node: ir.Node) -> None:
        [result], stretch = node.outputs, self._stretch
        if stretch is None or result not in stretch.reaches or result is stretch.source:
            self._rows[result] = _lifted(self._g, node, self.row)
            return
        if not self._strips:
            whole = self.row(stretch.source)
            self._strips[stretch.source], self._step = stretch.cut(self._g, whole, self._count)
        self._strips[result] = _lifted(self._g, node, lambda v: self._strips.get(v) or self.row(v))

    def row(self, value: ir.Value) -> ir.Value:
        if value not in self._rows:
            if self._stretch and (strips := self._strips.get(value)):
                self._rows[value] = self._stretch.joined(self._g, value, strips, self._step)
            else:
                self._rows[value] = as_row(self._g, value)
        return self._rows[value]


def _lifted(g: Builder, node: ir.Node, row: Callable[[ir.Value], ir.Value]) -> ir.Value:
    """The node on rows, with a depthwise Conv where the runtime would leave the blocks."""
    spatial = _spatial_operands(node)
    inputs = [row(v) if v is not None and i < spatial else v for i, v in enumerate(node.inputs)]
    if node.op_type == "LeakyRelu":
        # In blocks, there is this activation only as the last step of a Conv.
        x = operand(node, 0)
        if not (made_by(x, "Conv") and is_private(x)):
            inputs = [_through_conv(g, *_without_factor(row(x)))]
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
    return depthwise(g, value, np.full((1, 1), factor))


def _spatial_operands(node: ir.Node) -> int:
    """How many operands, from the first, have the axis along which the filters slide."""
    if node.op_type in CONVOLUTIONS:
        return 2
    return 1 if node.op_type in PER_CHANNEL else len(node.inputs)
