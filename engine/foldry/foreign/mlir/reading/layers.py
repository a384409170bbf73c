"""Products, convolutions, pools and attention."""

from typing import Any

import numpy as np
import onnx_ir as ir

from foldry.foreign.mlir.reading.call import Call, dims_of, rank_of, reads, static
from foldry.foreign.mlir.reading.layout import transpose
from foldry.foreign.mlir.reading.reductions import safe_softmax
from foldry.foreign.translation import known

reads("mm bmm matmul")(lambda c, a, b: c.op("MatMul", c.tensor(a), c.tensor(b)))


@reads("linear")
def linear(c: Call, x: ir.Value, weight: ir.Value, bias: ir.Value | None) -> ir.Value:
    if rank_of(x) == rank_of(weight) == 2:
        return c.op("Gemm", x, weight, *filter(None, [bias]), transB=1)
    product = c.op("MatMul", x, transpose(c, weight))
    return product if bias is None else c.op("Add", product, bias)


@reads("addmm")
def addmm(c: Call, bias: ir.Value, a: ir.Value, b: ir.Value, beta: Any, alpha: Any) -> ir.Value:
    known(beta != 0 and c.dtype.is_floating_point())
    return c.op("Gemm", a, b, bias, alpha=float(alpha), beta=float(beta))


def _each(given: list[int], x: ir.Value) -> list[int]:
    """A setting for each spatial axis, where one may stand for all."""
    return static(given) * (rank_of(x) - 2) if len(given) == 1 else static(given)


@reads("convolution _convolution")
def convolution(c: Call, x: ir.Value, weight: ir.Value, bias: Any, *settings: Any) -> ir.Value:
    stride, padding, dilation, transposed, extra, groups = settings[:6]
    known(rank_of(x) == rank_of(weight) and c.dtype.is_floating_point())
    reach = static(dims_of(weight)[2:])
    if isinstance(padding, str):
        total = [
            d * (k - 1) * (padding == "same")
            for d, k in zip(_each(dilation, x), reach, strict=True)
        ]
        pads = [n // 2 for n in total] + [n - n // 2 for n in total]
    else:
        pads = _each(padding, x) * 2
    return c.op(
        "ConvTranspose" if transposed else "Conv",
        *filter(None, [x, weight, bias]),
        kernel_shape=reach,
        strides=_each(stride, x),
        pads=pads,
        dilations=_each(dilation, x),
        group=groups,
        output_padding=_each(extra, x) if transposed else None,
    )


@reads("conv1d conv2d conv3d conv1d.padding conv2d.padding conv3d.padding")
def conv(c: Call, x: ir.Value, weight: ir.Value, bias: Any, *settings: Any) -> ir.Value:
    *window, groups = settings
    return convolution(c, x, weight, bias, *window, False, None, groups)


@reads("conv_transpose1d conv_transpose2d.input conv_transpose3d.input")
def conv_transpose(c: Call, x: ir.Value, weight: ir.Value, bias: Any, *settings: Any) -> ir.Value:
    stride, padding, extra, groups, dilation = settings
    return convolution(c, x, weight, bias, stride, padding, dilation, True, extra, groups)


def _window(c: Call, x: ir.Value, kernel: Any, stride: Any, pads: Any, ceil: bool) -> Any:
    known(f"pool{rank_of(x) - 2}d" in c.stem)
    return {
        "kernel_shape": _each(kernel, x),
        "strides": _each(stride or kernel, x),
        "pads": _each(pads, x) * 2,
        "ceil_mode": int(ceil),
    }


@reads("max_pool1d max_pool2d max_pool3d max_pool2d_with_indices")
def max_pool(c: Call, x: ir.Value, *settings: Any) -> ir.Value:
    kernel, stride, pads, dilation, ceil = settings
    window = _window(c, x, kernel, stride, pads, ceil)
    return c.op("MaxPool", x, dilations=_each(dilation, x), **window)


@reads("avg_pool1d avg_pool2d avg_pool3d")
def average_pool(c: Call, x: ir.Value, *settings: Any) -> ir.Value:
    kernel, stride, pads, ceil, counts_padding, *divisor = settings
    known(not any(divisor) and not (ceil and counts_padding))
    window = _window(c, x, kernel, stride, pads, ceil)
    return c.op("AveragePool", x, count_include_pad=int(counts_padding), **window)


@reads("adaptive_avg_pool1d adaptive_avg_pool2d _adaptive_avg_pool2d adaptive_avg_pool3d")
def adaptive_pool(c: Call, x: ir.Value, sizes: list[int]) -> ir.Value:
    known(f"pool{rank_of(x) - 2}d" in c.stem)
    if set(sizes) == {1}:
        return c.op("GlobalAveragePool", x)
    parts = [divmod(dim, size) for dim, size in zip(static(dims_of(x)[2:]), sizes, strict=True)]
    kernel, left_over = zip(*parts, strict=True)
    known(not any(left_over))
    return c.op("AveragePool", x, kernel_shape=[*kernel], strides=[*kernel])


@reads("upsample_nearest2d upsample_nearest2d.vec upsample_bilinear2d upsample_bilinear2d.vec")
def upsample(c: Call, x: ir.Value, _: Any, *settings: Any) -> ir.Value:
    sizes = c.result.static_dims
    # With a fractional scale, PyTorch's coordinates do not follow from the sizes.
    known(all(size % dim == 0 for size, dim in zip(sizes, static(dims_of(x)), strict=True)))
    scales = [s for given in settings for s in (given if isinstance(given, list) else [given])]
    known(all(scale is None or float(scale).is_integer() for scale in scales))
    nearest = "nearest" in c.stem
    frame = "asymmetric" if nearest else "align_corners" if settings[0] else "half_pixel"
    return c.op(
        "Resize",
        *[x, None, None, sizes],
        mode="nearest" if nearest else "linear",
        nearest_mode="floor",
        coordinate_transformation_mode=frame,
    )


@reads("dropout")
def dropout(c: Call, x: ir.Value, ratio: float, training: bool) -> ir.Value:
    known(ratio < 1)
    return c.op("Dropout", x, np.float32(ratio), *[np.True_] * training)


@reads("scaled_dot_product_attention")
def attention(c: Call, query: ir.Value, key: ir.Value, value: ir.Value, *rest: Any) -> ir.Value:
    mask, ratio, is_causal, scale, is_grouped = rest
    known(ratio == 0 and isinstance(is_causal, bool))
    scale = static(dims_of(query)[-1:])[0] ** -0.5 if scale is None else scale
    keys = transpose(c, key, -1, -2)
    if is_grouped:
        heads, shared = static([dims_of(query)[-3], dims_of(key)[-3]])
        owners = [head // (heads // shared) for head in range(heads)]
        keys, value = (c.op("Gather", each, owners, axis=-3) for each in (keys, value))
    scores = c.op("Mul", c.op("MatMul", query, keys), c.tensor(scale))
    scores.dtype = c.dtype
    if is_causal:
        known(mask is None)
        blocked = c.filled([c.extent(query, -2), c.extent(key, -2)], -np.inf)
        scores = c.op("Add", scores, c.op("Trilu", blocked, np.int64(1)))
    if mask is None:
        return c.op("MatMul", c.op("Softmax", scores, axis=-1), value)
    if mask.dtype == ir.DataType.BOOL:
        mask = c.op("Where", mask, c.tensor(0), c.tensor(-np.inf))
    scores = c.op("Add", scores, mask)
    scores.dtype = c.dtype
    return c.op("MatMul", safe_softmax(c, scores, -1), value)
