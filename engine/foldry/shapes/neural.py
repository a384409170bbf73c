"""Inference for products, convolutions, pools, reductions and normalizations."""

import numpy as np
import onnx_ir as ir

from foldry.algebra import Int, at_most, floordiv
from foldry.graph.facts import (
    NotKnown,
    constant,
    dtype,
    elements,
    facts,
    operand,
    optional_operand,
    param,
    product,
    shape,
    static,
)
from foldry.graph.operators import REDUCTIONS, SOFTMAXES, opset_of
from foldry.graph.parameters import Window, pads_itself, reduced_axes, windows
from foldry.shapes.inference import Inference
from foldry.shapes.registry import Inferred, infers


@infers(*(f"com.microsoft.{name}" for name in ("BiasGelu", "FastGelu", "Gelu", "QuickGelu")))
@infers(*SOFTMAXES, "BatchNormalization", "CumSum", "LayerNormalization", "ScatterND", "Trilu")
def like_first_operand(node: ir.Node, _: Inference) -> Inferred:
    if len(node.outputs) > 1:
        raise NotKnown
    return Inferred(dtype(operand(node, 0)), facts(operand(node, 0)).shape)


@infers("MatMul")
def matmul(node: ir.Node, inference: Inference) -> Inferred:
    left, right = shape(operand(node, 0)), shape(operand(node, 1))
    batch = inference.broadcast([left[:-2], right[:-2]], node.outputs[0])
    columns = right[-1:] if len(right) > 1 else ()
    return Inferred(dtype(operand(node, 0)), [*batch, *left[-2:-1], *columns])


@infers("Gemm", "com.microsoft.FusedGemm")
def gemm(node: ir.Node, _: Inference) -> Inferred:
    left, right = (facts(operand(node, i)).shape or (None, None) for i in (0, 1))
    dims = [left[bool(param(node, "transA"))], right[not param(node, "transB")]]
    return Inferred(dtype(operand(node, 0)), dims)


@infers(*REDUCTIONS)
def reduction(node: ir.Node, _: Inference) -> Inferred:
    source, axes = operand(node, 0), reduced_axes(node)
    dims = [
        1 if axis in axes else dim
        for axis, dim in enumerate(shape(source))
        if axis not in axes or param(node, "keepdims")
    ]
    contents = facts(source).elements
    if node.op_type != "ReduceProd" or contents is None or contents.ndim != 1 or not axes:
        return Inferred(dtype(source), dims)
    total = None if None in list(contents) else product(list(contents))
    fits = not isinstance(total, int) or abs(total) < 2**31
    return Inferred(dtype(source), dims, np.full([1] * len(dims), total, object) if fits else None)


@infers("Conv", "AveragePool", "LpPool", "MaxPool")
def sliding_window(node: ir.Node, _: Inference) -> list[Inferred]:
    batch, channels, *extents = shape(operand(node, 0))
    if node.op_type == "Conv":
        channels = shape(operand(node, 1))[0]
    counts = [_positions(node, *pair) for pair in zip(extents, windows(node), strict=True)]
    dims = [batch, channels, *counts]
    return [Inferred(dtype(operand(node, 0)), dims), Inferred(ir.DataType.INT64, dims)]


def _positions(node: ir.Node, extent: Int, window: Window) -> Int | None:
    if pads_itself(node):
        regular = window.dilation == 1 and not param(node, "ceil_mode")
        return floordiv(extent + window.stride - 1, window.stride) if regular else None
    span = extent + window.before + window.after - window.reach
    if isinstance(span, int) and span < 0:
        return None
    if not param(node, "ceil_mode"):
        # The runtime's division truncates, so a pool makes one step on too short an axis.
        may_truncate = node.op_type != "Conv" and window.stride > 1 and not at_most(0, span)
        return None if may_truncate else floordiv(span, window.stride) + 1
    last = floordiv(span + window.stride - 1, window.stride)
    # Runtimes differ on a last window that starts in the padding.
    starts_inside = isinstance(last, int) and last * window.stride < static(extent) + window.before
    return last + 1 if starts_inside else None


@infers("ConvTranspose")
def conv_transpose(node: ir.Node, _: Inference) -> Inferred:
    batch, _channels, *extents = shape(operand(node, 0))
    extra = param(node, "output_padding") or [0] * len(extents)
    explicit = not pads_itself(node) and param(node, "output_shape") is None
    counts = [
        (extent - 1) * w.stride + w.reach + more - w.before - w.after if explicit else None
        for extent, w, more in zip(extents, windows(node), extra, strict=True)
    ]
    channels = shape(operand(node, 1))[1] * param(node, "group")
    return Inferred(dtype(operand(node, 0)), [batch, channels, *counts])


@infers("Resize", "Upsample")
def resize(node: ir.Node, _: Inference) -> Inferred:
    source = operand(node, 0)
    if param(node, "axes") or param(node, "keep_aspect_ratio_policy", "stretch") != "stretch":
        raise NotKnown
    sizes = optional_operand(node, 3)
    if sizes is not None and facts(sizes).shape != (0,):
        return Inferred(dtype(source), list(elements(sizes)))
    if param(node, "coordinate_transformation_mode") == "tf_crop_and_resize":
        raise NotKnown
    scales = param(node, "scales") if opset_of(node) < 11 else constant(operand(node, 2)).tolist()
    return Inferred(dtype(source), [_scaled(*p) for p in zip(shape(source), scales, strict=True)])


def _scaled(extent: Int, scale: float) -> Int | None:
    if isinstance(extent, int):
        return int(np.float32(extent) * np.float32(scale))
    return extent * int(scale) if scale.is_integer() else None
