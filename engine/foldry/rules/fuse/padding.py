"""Pad, moved into the operator that reads it."""

import math

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import constant, is_float, operand, param, static
from foldry.graph.operators import PRODUCTS
from foldry.graph.parameters import Window, pad_value, padding, pads_itself, pads_of, windows
from foldry.graph.usage import is_read
from foldry.rewriting import (
    Builder,
    expect,
    made_by,
    producer,
    require,
    require_private,
    require_unshared,
    rule,
)
from foldry.rules.fuse.clipping import CLAMPS, clamp
from foldry.rules.layers import Layer


@rule("fuse.pad-into-conv", ("Conv", "ConvTranspose"))
def pad_into_conv(conv: ir.Node, g: Builder) -> ir.Value:
    """Conv(Pad(x)) -> Conv(x), with the padding in Conv's attributes; likewise ConvTranspose."""
    pad = producer(operand(conv, 0), "Pad")
    require(pad_value(pad) == 0, f"{conv.op_type} can only pad with zeros")
    require(param(conv, "output_shape") is None, "ConvTranspose chooses its own padding")
    merged = _merged_windows(conv, pad)
    require(
        all(w.before >= 0 and w.after >= 0 for w in merged),
        "the padding makes the result larger than ConvTranspose can",
    )
    return _unpadded(g, conv, pad, merged)


@rule("fuse.pad-into-pool", ("AveragePool", "MaxPool"))
def pad_into_pool(pool: ir.Node, g: Builder) -> ir.Value:
    """Pool(Pad(x)) -> Pool(x), where the pool's own padding has the same effect."""
    pad = producer(operand(pool, 0), "Pad")
    expect(is_float(operand(pad, 0)))
    require(not param(pool, "ceil_mode"), "with ceil_mode, the last window depends on who pads")
    merged = _merged_windows(pool, pad)
    require(
        all(w.dilation == 1 and max(w.before, w.after) < static(w.kernel) for w in merged),
        "a window could lie wholly in the padding",
    )
    if pool.op_type == "MaxPool":
        require(not any(map(is_read, pool.outputs[1:])), "the indices count the padding")
        require(_never_wins(pad), "the padding can be the maximum, and MaxPool's own cannot")
        return _unpadded(g, pool, pad, merged)
    require(pad_value(pad) == 0, "AveragePool can only pad with zeros")
    require(
        param(pool, "count_include_pad") or not any(w.before or w.after for w in windows(pool)),
        "AveragePool leaves its own padding out of the count",
    )
    return _unpadded(g, pool, pad, merged, count_include_pad=1)


@rule("fuse.pad-into-weights", PRODUCTS)
def pad_into_weights(node: ir.Node, g: Builder) -> ir.Value:
    """Pad(x) @ w -> x @ w without the rows that meet only zeros."""
    pad = producer(operand(node, 0), "Pad")
    layer, amounts = Layer.of(node), _amounts(pad)
    before, after = amounts.pop(layer.input_axis)
    expect(pad_value(pad) == 0 and not np.any(amounts) and before + after < layer.inputs)
    require_private(pad)
    require_unshared(layer.weights)
    weights = constant(layer.weights)
    expect(np.isfinite(weights).all())
    kept = weights.take(range(before, layer.inputs - after), axis=param(node, "transB", 0))
    return g.like(node, operand(pad, 0), g.constant(kept), *node.inputs[2:])


def _never_wins(pad: ir.Node) -> bool:
    floor = made_by(operand(pad, 0), *CLAMPS)
    fill = pad_value(pad)
    return fill is not None and (
        fill == -math.inf or (floor is not None and fill <= clamp(floor).low)
    )


def _amounts(pad: ir.Node) -> list[tuple[int, int]]:
    amounts = [(static(before), static(after)) for before, after in padding(pad)]
    require(np.min(amounts) >= 0, "negative padding crops")
    return amounts


def _merged_windows(node: ir.Node, pad: ir.Node) -> list[Window]:
    amounts = _amounts(pad)
    require(not np.any(amounts[:2]), "the batch or the channels are padded")
    require(not pads_itself(node), f"{node.op_type} chooses its own padding")
    require_private(pad)
    merged = []
    for window, (before, after) in zip(windows(node), amounts[2:], strict=True):
        # ConvTranspose's pads crop its result, which one more input lengthens by a stride.
        step = -window.stride if node.op_type == "ConvTranspose" else 1
        merged.append(
            window._replace(before=window.before + step * before, after=window.after + step * after)
        )
    return merged


def _unpadded(
    g: Builder, node: ir.Node, pad: ir.Node, merged: list[Window], **changes: int
) -> ir.Value:
    inputs = operand(pad, 0), *node.inputs[1:]
    return g.like(node, *inputs, pads=pads_of(merged), auto_pad=None, **changes)
