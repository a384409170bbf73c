"""A long sequence, cut into overlapping strips that are the rows of an image.

The runtime's blocked kernels share out rows and sets of 64 output channels, so a narrow convolution
of one row keeps a single thread busy. Each strip is padded as if it were the whole sequence.
That is right at the sequence's own ends, and at the cuts it spoils only positions that overlap.
"""

from dataclasses import dataclass
from typing import NamedTuple

import onnx_ir as ir

from foldry.graph.facts import operand, operands, param, shape, static
from foldry.graph.operators import ELEMENTWISE
from foldry.graph.parameters import END, pads_itself, windows
from foldry.rewriting import Builder
from foldry.rules.conv.filters import CONVOLUTIONS

_OUTPUTS_PER_THREAD = 64


class _Reach(NamedTuple):
    scale: int
    """How many positions a value has for each one of the source."""
    spoiled: int
    """How many of them are wrong beside a cut."""


@dataclass(frozen=True)
class Stretch:
    """The values that can be computed from one source, strip by strip."""

    source: ir.Value
    reaches: dict[ir.Value, _Reach]

    @property
    def _margin(self) -> int:
        return max(-(-spoiled // scale) for scale, spoiled in self.reaches.values())

    def cut(self, g: Builder, row: ir.Value, count: int) -> tuple[ir.Value, ir.Value]:
        """The source as strips of one length, and the step from the start of one to the next."""
        length = g.op("Gather", g.op("Shape", row), [3])
        step = g.op("Div", g.op("Max", g.op("Sub", length, 2 * self._margin), 0), count)
        starts = [g.op("Mul", step, index) for index in range(count)]
        strips = [
            g.op("Slice", row, start, g.op("Sub", length, rest), [3])
            for start, rest in zip(starts, reversed(starts), strict=True)
        ]
        return g.op("Concat", *strips, axis=2), step

    def joined(self, g: Builder, value: ir.Value, image: ir.Value, step: ir.Value) -> ir.Value:
        """One row again, from the unspoiled part of each strip."""
        scale, last = self.reaches[value].scale, static(shape(image)[2]) - 1
        end = g.op("Mul", g.op("Add", step, self._margin), scale)
        parts = []
        for index in range(last + 1):
            starts = [index, self._margin * scale if index else 0]
            ends = (
                [END, END]
                if index == last
                else g.op("Concat", g.constant([index + 1]), end, axis=0)
            )
            parts.append(g.op("Slice", image, starts, ends, [2, 3]))
        return g.op("Concat", *parts, axis=3)


def narrow_stretch(region: list[ir.Node]) -> Stretch | None:
    """All that depends only on the input of the region's first narrow convolution."""
    for first in region:
        if first.op_type in CONVOLUTIONS and _is_narrow(first) and _slid(first, _Reach(1, 0)):
            reaches = {operand(first, 0): _Reach(1, 0)}
            for node in region:
                if reach := _reach(node, reaches):
                    reaches[node.outputs[0]] = reach
            return Stretch(operand(first, 0), reaches)
    return None


def _is_narrow(conv: ir.Node) -> bool:
    return static(shape(conv.outputs[0])[1]) <= _OUTPUTS_PER_THREAD


def _reach(node: ir.Node, reaches: dict[ir.Value, _Reach]) -> _Reach | None:
    if node.op_type in CONVOLUTIONS:
        before = reaches.get(operand(node, 0))
        return before and _slid(node, before)
    known = [reaches[value] for value in operands(node) if value in reaches]
    others = [value for value in operands(node) if value not in reaches]
    if node.op_type not in ELEMENTWISE or len({reach.scale for reach in known}) != 1:
        return None
    return max(known) if all(shape(value)[-1:] in ((), (1,)) for value in others) else None


def _slid(conv: ir.Node, reach: _Reach) -> _Reach | None:
    """None unless the convolution keeps the length, or multiplies it by its stride."""
    [window] = windows(conv)
    factor = window.stride if conv.op_type == "ConvTranspose" else 1
    overhang = static(window.reach) - factor
    keeps = window.before + window.after == overhang and window.stride == factor
    if not keeps or pads_itself(conv) or any(param(conv, "output_padding", [])):
        return None
    return _Reach(reach.scale * factor, reach.spoiled * factor + max(window.before, window.after))
