"""ConvTranspose as an ordinary convolution.

With a stride of s, every s-th position of the result, a phase, meets the same taps of the filter.
One Conv computes all phases as channels, where ConvTranspose adds up overlapping patches in memory.
"""

import math
import operator

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import constant, operand, optional_operand, param, shape, static
from foldry.graph.parameters import pads_itself, pads_of, trimmed, windows
from foldry.rewriting import Builder, expect, require, rule
from foldry.rules.conv.filters import has_stored_filters
from foldry.weights import Array


@rule("conv.polyphase", "ConvTranspose")
def polyphase(node: ir.Node, g: Builder) -> ir.Value:
    """ConvTranspose -> a Conv with channels for each phase of the stride, then interleaved."""
    expect(has_stored_filters(node))
    require(not pads_itself(node), "ConvTranspose chooses its own padding")
    axes = windows(node)
    require(
        all(w.dilation == 1 and static(w.kernel) % w.stride == 0 for w in axes),
        "the phases of the stride have unequal numbers of taps",
    )
    added = param(node, "output_padding") or [0] * len(axes)
    axes = [w._replace(after=w.after - more) for w, more in zip(axes, added, strict=True)]
    require(all(w.after >= 0 for w in axes), "output_padding reaches beyond the filter")
    g.choose("phases")

    weights, bias = constant(operand(node, 1)), optional_operand(node, 2)
    expect(np.isfinite(weights).all())  # They will meet the zeros of the padding.
    strides, groups = [w.stride for w in axes], param(node, "group")
    filters = _phase_filters(weights, strides, groups)
    # Whole strides that would be cropped from the result need not be computed.
    full = [taps - 1 for taps in filters.shape[2:]] * 2
    crops = pads_of(axes)
    skipped = np.minimum(np.floor_divide(crops, strides * 2), full)
    phases = g.op(
        "Conv",
        operand(node, 0),
        filters,
        None
        if bias is None
        else np.tile(constant(bias).reshape(groups, -1), math.prod(strides)).ravel(),
        group=groups,
        kernel_shape=list(filters.shape[2:]),
        pads=full - skipped,
    )
    result = _interleaved(g, phases, strides, groups)
    left = (crops - skipped * (strides * 2)).reshape(2, -1).T
    if cuts := {axis: trimmed(*map(int, ends)) for axis, ends in enumerate(left, 1) if any(ends)}:
        result = g.slice(result, cuts)
    return g.transpose(result, [0, len(axes) + 1, *range(1, len(axes) + 1)])


def _phase_filters(weights: Array, strides: list[int], groups: int) -> Array:
    """[inputs, outputs, *kernel] -> [phases × outputs, inputs, *taps], within each group."""
    inputs, outputs, *kernel = weights.shape
    taps = [size // stride for size, stride in zip(kernel, strides, strict=True)]
    split = weights.reshape(groups, inputs // groups, outputs, *np.ravel([taps, strides], "F"))
    tap_axes, phase_axes = range(3, split.ndim, 2), range(4, split.ndim, 2)
    filters = np.flip(split, tuple(tap_axes)).transpose(0, *phase_axes, 2, 1, *tap_axes)
    return np.ascontiguousarray(filters).reshape(-1, inputs // groups, *taps)


def _interleaved(g: Builder, phases: ir.Value, strides: list[int], groups: int) -> ir.Value:
    """The phases in their places, with channels last: there, neighbours in a row are in order."""
    batch, channels, *extents = shape(phases)
    count, outputs = len(extents), static(channels) // math.prod(strides)
    value = g.transpose(phases, [0, *range(2, count + 2), 1])
    if groups > 1 or math.prod(strides[:-1]) > 1:
        value = g.reshape(value, [batch, *extents, groups, *strides, outputs // groups])
        pairs = [axis + offset for axis in range(1, count + 1) for offset in (0, count + 1)]
        value = g.transpose(value, [0, *pairs, count + 1, 2 * count + 2])
    return g.reshape(value, [batch, *map(operator.mul, extents, strides), outputs])
