"""A convolution as one product of its input's patches with a matrix.

The runtime's integer convolutions either round their result or are slow. Its products are neither.
"""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import param, static
from foldry.graph.parameters import Window, pads_itself, pads_of, trimmed, windows
from foldry.rewriting.builder import Builder
from foldry.weights import Array

_NO_WINDOW = Window(kernel=1, stride=1, dilation=1, before=0, after=0)


def is_one_product(conv: ir.Node) -> bool:
    has_fixed_padding = not pads_itself(conv) or all(each.stride == 1 for each in windows(conv))
    return param(conv, "group") == 1 and has_fixed_padding


def as_matrix(kernel: Array) -> Array:
    """Its rows are in the order of a patch: by position, then by channel."""
    return np.moveaxis(kernel, 1, -1).reshape(len(kernel), -1).T


def patches(x: ir.Value, zero: ir.Value, slides: Sequence[Window], g: Builder) -> ir.Value:
    """[batch, ..., channels] -> [batch, ..., kernel positions * channels], at any size."""
    if any(pads := pads_of([_NO_WINDOW, *slides, _NO_WINDOW])):
        x = g.op("Pad", x, pads, zero)
    for axis, window in reversed([*enumerate(slides, 1)]):
        reach = static(window.reach)
        if reach > 1 or window.stride > 1:
            starts = range(0, reach, window.dilation)
            parts = [g.slice(x, {axis: trimmed(s, reach - 1 - s, window.stride)}) for s in starts]
            x = g.op("Concat", *parts, axis=-1) if reach > 1 else parts[0]
    return x
