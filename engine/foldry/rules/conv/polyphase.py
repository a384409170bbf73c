"""ConvTranspose as an ordinary convolution.

With a stride of s, every s-th position of the result, a phase, meets the same taps of the filter.
One Conv computes all phases as channels, where ConvTranspose adds up overlapping patches in memory.
"""

import math

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import constant, operand, optional_operand, param, shape, static
from foldry.graph.parameters import pads_itself, windows
from foldry.rewriting import Builder, expect, require, rule
from foldry.rules.conv.filters import has_stored_filters, trimmed
from foldry.weights import Array


@rule("conv.polyphase", on="ConvTranspose")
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
    crops = [w.before for w in axes] + [w.after for w in axes]
    skipped = np.minimum(np.floor_divide(crops, strides * 2), full)
    phases = g.op(
        "Conv",
        operand(node, 0),
        filters,
        None if bias is None else np.repeat(constant(bias), math.prod(strides)),
        group=groups,
        kernel_shape=list(filters.shape[2:]),
        pads=full - skipped,
    )
    for axis in reversed(range(len(axes))):
        phases = _interleaved(g, phases, axis + 2, strides[axis])
    left = (crops - skipped * (strides * 2)).reshape(2, -1).T
    cuts = {axis: trimmed(*map(int, ends)) for axis, ends in enumerate(left, 2) if any(ends)}
    return g.slice(phases, cuts) if cuts else phases


def _phase_filters(weights: Array, strides: list[int], groups: int) -> Array:
    """[inputs, outputs, *kernel] -> [outputs × phases, inputs, *taps], within each group."""
    inputs, outputs, *kernel = weights.shape
    taps = [size // stride for size, stride in zip(kernel, strides, strict=True)]
    split = weights.reshape(groups, inputs // groups, outputs, *np.ravel([taps, strides], "F"))
    tap_axes, phase_axes = range(3, split.ndim, 2), range(4, split.ndim, 2)
    filters = np.flip(split, tuple(tap_axes)).transpose(0, 2, *phase_axes, 1, *tap_axes)
    return np.ascontiguousarray(filters).reshape(-1, inputs // groups, *taps)


def _interleaved(g: Builder, value: ir.Value, axis: int, stride: int) -> ir.Value:
    """Move the innermost `stride` channels in between the positions of a spatial axis."""
    if stride == 1:
        return value
    batch, channels, *extents = shape(value)
    channels = static(channels) // stride
    apart = g.reshape(value, [batch, channels, stride, *extents])
    order = [0, 1, *range(3, len(extents) + 3)]
    order.insert(axis + 1, 2)
    extents[axis - 2] *= stride
    return g.reshape(g.transpose(apart, order), [batch, channels, *extents])
