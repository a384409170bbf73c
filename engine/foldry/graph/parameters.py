"""Parameters whose spelling varies, read into one form."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from foldry.algebra import Int, at_most, floordiv, maximum, minimum
from foldry.graph.facts import (
    NotKnown,
    axis_of,
    elements,
    front_axes,
    operand,
    optional_operand,
    param,
    rank,
    shape,
    static,
)
from foldry.graph.operators import opset_of

END = 2**63 - 1
"""A Slice bound past the end of any axis."""
OPEN_ENDS = (END, 2**31 - 1)


class Cut(NamedTuple):
    """What a Slice asks of one axis. A bound is None where it is not known."""

    start: Int | None
    end: Int | None
    step: int

    def resolve(self, extent: Int) -> tuple[Int, Int]:
        """The first index and the number of elements, on an axis of this extent."""
        if self.start is None or self.end is None or not self.step:
            raise NotKnown
        start, end = _from_front(self.start, extent), _from_front(self.end, extent)
        if self.step > 0:
            end = minimum(end, extent)
            # In this form, the last few positions of any axis are visibly few.
            span = maximum(minimum(end - start, end), 0)
            return minimum(maximum(start, 0), extent), floordiv(span + self.step - 1, self.step)
        if self.end in OPEN_ENDS:
            raise NotKnown  # The runtime takes these as "to the front"; the standard does not.
        start = minimum(maximum(start, 0), extent - 1)
        return start, floordiv(maximum(start - maximum(end, -1), 0) - self.step - 1, -self.step)


def _from_front(index: Int, extent: Int) -> Int:
    if at_most(0, index):
        return index
    if at_most(index, -1):
        return index + extent
    raise NotKnown


def trimmed(front: int, back: int, step: int = 1) -> Cut:
    """An axis of any length, less this many positions at each end."""
    return Cut(front, -back or END, step)


def cuts(node: ir.Node) -> dict[int, Cut]:
    """A Slice's cuts, by axis."""
    if opset_of(node) < 10:
        starts, ends = param(node, "starts"), param(node, "ends")
    else:
        starts, ends = (elements(operand(node, i)).ravel().tolist() for i in (1, 2))
    axes = front_axes(param(node, "axes", list(range(len(starts)))), rank(operand(node, 0)))
    steps = param(node, "steps", [1] * len(starts))
    if not len(set(axes)) == len(starts) == len(ends) == len(steps):
        raise NotKnown
    return dict(zip(axes, map(Cut, starts, ends, steps), strict=True))


def permutation(node: ir.Node) -> list[int]:
    perm: list[int] | None = param(node, "perm")
    if perm is None:
        return list(reversed(range(rank(operand(node, 0)))))
    return front_axes(perm, len(perm))


def reduced_axes(node: ir.Node) -> list[int]:
    """The axes that a reduction, ArgMax or ArgMin removes, in order."""
    dimensions = rank(operand(node, 0))
    if node.op_type.startswith("Arg"):
        return [axis_of(node, dimensions)]
    if (axes := param(node, "axes", [])) != []:
        return sorted(set(front_axes(axes, dimensions)))
    return [] if param(node, "noop_with_empty_axes") else list(range(dimensions))


def normalized_axes(node: ir.Node) -> list[int]:
    """The axes over which a Softmax, or a layer or RMS normalization, mixes elements."""
    dimensions = rank(operand(node, 0))
    axis = axis_of(node, dimensions)
    if node.op_type.endswith("Normalization") or opset_of(node) < 13:
        return list(range(axis, dimensions))
    return [axis]


def padding(node: ir.Node) -> list[tuple[Int | None, Int | None]]:
    """What a Pad adds before and after each axis."""
    dimensions = rank(operand(node, 0))
    pads = param(node, "pads") if opset_of(node) < 11 else elements(operand(node, 1)).tolist()
    axes = front_axes(param(node, "axes", list(range(dimensions))), dimensions)
    if len(pads) != 2 * len(axes):
        raise NotKnown
    given = {axis: (pads[i], pads[i + len(axes)]) for i, axis in enumerate(axes)}
    return [given.get(axis, (0, 0)) for axis in range(dimensions)]


def pad_value(node: ir.Node) -> Any:
    """What a Pad fills with, as a Python number; None if it repeats its operand's elements."""
    if param(node, "mode") != "constant":
        return None
    return np.asarray(param(node, "constant_value", param(node, "value", 0))).item()


class Window(NamedTuple):
    """How a convolution or a pool slides along one spatial axis."""

    kernel: Int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def reach(self) -> Int:
        return (self.kernel - 1) * self.dilation + 1


def windows(node: ir.Node) -> list[Window]:
    """One window for each spatial axis. Padding that `auto_pad` chooses is not included."""
    kernel = param(node, "kernel_shape")
    if kernel is None and optional_operand(node, 1) is not None:
        kernel = shape(operand(node, 1))[2:]
    count = len(kernel)
    pads = param(node, "pads") if param(node, "auto_pad") in ("NOTSET", "") else None
    pads = pads or [0] * 2 * count
    strides, dilations = (param(node, name) or [1] * count for name in ("strides", "dilations"))
    return list(map(Window, kernel, strides, dilations, pads[:count], pads[count:]))


def padded_windows(node: ir.Node) -> list[Window]:
    """With the padding that `auto_pad` chooses, which without strides is the same at any size."""
    if not pads_itself(node):
        return windows(node)
    padded = []
    for window in windows(node):
        if window.stride != 1:
            raise NotKnown
        total = static(window.reach) - 1
        before = (total + (param(node, "auto_pad") == "SAME_LOWER")) // 2
        padded.append(window._replace(before=before, after=total - before))
    return padded


def pads_of(slides: Sequence[Window]) -> list[int]:
    """The `pads` attribute for these windows."""
    return [window.before for window in slides] + [window.after for window in slides]


def pads_itself(node: ir.Node) -> bool:
    return str(param(node, "auto_pad")).startswith("SAME")
