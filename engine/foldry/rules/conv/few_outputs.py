"""A convolution down to very few channels, such as a vocoder's last.

The runtime fills its vectors with output channels, so most lanes idle. Taps can fill them instead.
"""

import math

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import constant, operand, optional_operand, param, static_shape
from foldry.graph.parameters import Cut, pads_itself, pads_of, trimmed, windows
from foldry.rewriting import Builder, expect, rule
from foldry.rules.conv.filters import has_stored_filters

_MOST_OUTPUTS = 4
_MOST_PARTIAL_SUMS = 32
_FEWEST_INPUTS = 16


@rule("conv.taps-as-channels", "Conv")
def taps_as_channels(conv: ir.Node, g: Builder) -> ir.Value:
    """A Conv with few outputs -> a pointwise Conv with outputs for each tap, shifted and summed."""
    expect(has_stored_filters(conv) and param(conv, "group") == 1 and not pads_itself(conv))
    outputs, inputs, *kernel = static_shape(operand(conv, 1))
    taps, axes = math.prod(kernel), windows(conv)
    expect(outputs <= _MOST_OUTPUTS and inputs >= _FEWEST_INPUTS)
    expect(taps > 1 and taps * outputs <= _MOST_PARTIAL_SUMS and all(w.stride == 1 for w in axes))
    g.choose("taps")

    by_tap = constant(operand(conv, 1)).reshape(outputs, inputs, taps).transpose(2, 0, 1)
    bias = optional_operand(conv, 2)
    partial = g.op(
        "Conv",
        operand(conv, 0),
        by_tap.reshape(taps * outputs, inputs, *[1] * len(kernel)),
        None if bias is None else np.pad(constant(bias), (0, (taps - 1) * outputs)),
        kernel_shape=[1] * len(kernel),
        pads=pads_of(axes),
    )
    shifted = []
    for tap, place in enumerate(np.ndindex(*kernel)):
        cuts = {1: Cut(tap * outputs, (tap + 1) * outputs, 1)}
        for axis, (at, size, w) in enumerate(zip(place, kernel, axes, strict=True), 2):
            cuts[axis] = trimmed(at * w.dilation, (size - 1 - at) * w.dilation)
        shifted.append(g.slice(partial, cuts))
    return g.op("Sum", *shifted)
