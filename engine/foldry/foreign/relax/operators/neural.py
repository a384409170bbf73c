"""Convolutions, pooling, activations and attention."""

import math
from functools import partial
from typing import Any

import numpy as np
from onnx_ir import Value

from foldry.foreign.relax.building import Building
from foldry.foreign.relax.operators.table import OPERATORS, axes_of, listed, translates
from foldry.foreign.relax.terms import need
from foldry.graph.facts import dtype, rank, shape, static


def _order(x: Value, layout: str | None, leading: str, count: int) -> list[int]:
    """The permutation from `layout` to ONNX's, which is also Relax's default."""
    own = leading + "DHW"[-count:]
    need(sorted(layout or own) == sorted(own) and rank(x) == len(own), f"its layout is {layout}")
    return [(layout or own).index(letter) for letter in own]


def _window(count: int, strides: Any, padding: Any, dilation: Any) -> dict[str, Any]:
    pads = listed(padding, count)
    return {
        "strides": listed(strides, count),
        "pads": pads * 2 if len(pads) == count else pads,
        "dilations": listed(dilation, count),
    }


def _conv(
    count: int, t: Building, data: Value, weight: Value, strides: Any = 1, padding: Any = 0,
    dilation: Any = 1, groups: int = 1, data_layout: Any = None, kernel_layout: Any = None,
    out_layout: Any = None, out_dtype: Any = None, **transposed: Any,
) -> Value:  # fmt: skip
    x = t.transposed(t.cast(data, out_dtype), _order(data, data_layout, "NC", count))
    order = _order(weight, kernel_layout, "IO" if transposed else "OI", count)
    w = t.transposed(t.cast(weight, out_dtype), order)
    need(dtype(x).name in ("FLOAT", "FLOAT16"), "ONNX Runtime lacks it for this type")
    window = _window(count, strides, padding, dilation) | transposed
    y = t.op("ConvTranspose" if transposed else "Conv", x, w, group=groups, **window)
    return t.restored(y, _order(y, out_layout or data_layout, "NC", count))


def _conv_transpose(
    count: int, t: Building, data: Value, weight: Value, strides: Any = 1, padding: Any = 0,
    output_padding: Any = 0, *more: Any, **named: Any,
) -> Value:  # fmt: skip
    extra = listed(output_padding, count)
    return _conv(count, t, data, weight, strides, padding, *more, **named, output_padding=extra)


def _pool(
    op_type: str, count: int, t: Building, data: Value, pool_size: Any = 1, strides: Any = 1,
    padding: Any = 0, dilation: Any = 1, ceil_mode: bool = False, count_include_pad: Any = None,
    layout: Any = None, out_layout: Any = None,
) -> Value:  # fmt: skip
    x = t.transposed(data, _order(data, layout, "NC", count))
    window = _window(count, strides, padding, dilation) | {"kernel_shape": listed(pool_size, count)}
    if op_type == "AveragePool":
        counted = count != 2 if count_include_pad is None else count_include_pad
        need(not ceil_mode, "TVM and ONNX divide a cut window differently")
        window["count_include_pad"] = int(counted)
    y = t.op(op_type, x, ceil_mode=int(ceil_mode), **window)
    return t.restored(y, _order(y, out_layout or layout, "NC", count))


def _adaptive_pool(
    count: int, t: Building, data: Value, output_size: Any = None, layout: Any = None,
    out_layout: Any = None,
) -> Value:  # fmt: skip
    x = t.transposed(data, _order(data, layout, "NC", count))
    if set(sizes := listed(output_size, count)) == {1}:
        y = t.op("GlobalAveragePool", x)
    else:
        parts = [
            divmod(static(n), size or static(n))
            for n, size in zip(shape(x)[2:], sizes, strict=True)
        ]
        need(not any(rest for _, rest in parts), "its windows have different sizes")
        kernel = [size for size, _ in parts]
        y = t.op("AveragePool", x, kernel_shape=kernel, strides=kernel)
    return t.restored(y, _order(y, out_layout or layout, "NC", count))


for _count in (1, 2, 3):
    OPERATORS[f"nn.conv{_count}d"] = partial(_conv, _count)
    OPERATORS[f"nn.conv{_count}d_transpose"] = partial(_conv_transpose, _count)
    OPERATORS[f"nn.max_pool{_count}d"] = partial(_pool, "MaxPool", _count)
    OPERATORS[f"nn.avg_pool{_count}d"] = partial(_pool, "AveragePool", _count)
    OPERATORS[f"nn.adaptive_avg_pool{_count}d"] = partial(_adaptive_pool, _count)


@translates("image.resize2d", whole=True)
def resize2d(
    t: Building, data: Value, size: Any, roi: Any = None, layout: str = "NCHW",
    method: str = "linear", coordinate_transformation_mode: str = "half_pixel",
    rounding_method: str = "round", cubic_alpha: float = -0.75, cubic_exclude: int = 0,
    extrapolation_value: float = 0.0, out_dtype: Any = None,
) -> Value:  # fmt: skip
    coordinates, order = coordinate_transformation_mode, _order(data, layout, "NC", 2)
    mode = {"nearest_neighbor": "nearest", "linear": "linear"}[method]
    need(coordinates in ("half_pixel", "asymmetric", "align_corners"), f"it uses {coordinates}")
    rounding = rounding_method or ("round" if coordinates == "align_corners" else "floor")
    need(mode == "linear" or rounding != "round", "its way of rounding depends on the target")
    x = t.transposed(data, order)
    sizes = t.sizes([*shape(x)[:2], *listed(size, 2)], x)
    how = {"mode": mode, "nearest_mode": None if mode == "linear" else rounding}
    y = t.op("Resize", x, None, None, sizes, coordinate_transformation_mode=coordinates, **how)
    return t.cast(t.restored(y, order), out_dtype)


@translates("nn.relu")
def relu(t: Building, data: Value) -> Value:
    return t.op("Relu", data)


@translates("nn.relu6")
def relu6(t: Building, data: Value) -> Value:
    return t.op("Clip", data, t.scalar(0, data), t.scalar(6, data))


@translates("nn.leakyrelu")
def leaky_relu(t: Building, data: Value, alpha: float = 0.01) -> Value:
    return t.op("LeakyRelu", data, alpha=float(alpha))


@translates("nn.prelu", whole=True)
def prelu(t: Building, data: Value, alpha: Value, axis: int = 1) -> Value:
    after = rank(data) - 1 - axes_of(data, axis)[0]
    return t.op("PRelu", data, t.op("Reshape", alpha, [-1, *[1] * after]))


@translates("nn.gelu")
def gelu(t: Building, data: Value) -> Value:
    return t.op("Gelu", data)


@translates("nn.gelu_tanh")
def gelu_tanh(t: Building, data: Value) -> Value:
    return t.op("Gelu", data, approximate="tanh")


@translates("nn.silu")
def silu(t: Building, data: Value) -> Value:
    return t.op("Mul", data, t.op("Sigmoid", data))


@translates("nn.softplus", whole=True)
def softplus(t: Building, data: Value, beta: float = 1.0, threshold: float = 20.0) -> Value:
    scaled = t.op("Mul", data, t.scalar(beta, data))
    smooth = t.op("Div", t.op("Softplus", scaled), t.scalar(beta, data))
    return t.op("Where", t.op("Greater", scaled, t.scalar(threshold, data)), data, smooth)


@translates("nn.softmax")
def softmax(t: Building, data: Value, axis: int = -1) -> Value:
    return t.op("Softmax", data, axis=axis)


@translates("nn.log_softmax")
def log_softmax(t: Building, data: Value, axis: int = -1) -> Value:
    return t.op("LogSoftmax", data, axis=axis)


@translates("nn.attention", "nn.attention_bias", whole=True)
def attention(
    t: Building, query: Value, key: Value, value: Value, bias: Value | None = None,
    scale: float | None = None, causal_mask: str | None = None, window_size: None = None,
) -> Value:  # fmt: skip
    need(window_size is None and shape(query)[2] == shape(key)[2], "TVM does not build this kind")
    q, v = (t.transposed(x, [0, 2, 1, 3]) for x in (query, value))
    factor = 1 / math.sqrt(static(shape(q)[3])) if scale is None else scale
    scores = t.op("Mul", t.op("MatMul", q, t.transposed(key, [0, 2, 3, 1])), t.scalar(factor, q))
    if bias is not None:
        scores = t.op("Add", scores, bias)
    if causal_mask is not None:
        rows, columns = shape(scores)[2:]
        offset = {"TopLeft": False, "BottomRight": True}[causal_mask] and static(columns - rows)
        never = t.op("Expand", t.scalar(-math.inf, q), t.sizes([rows, columns], scores))
        scores = t.op("Add", scores, t.op("Trilu", never, np.int64(abs(offset) + 1), upper=1))
    return t.transposed(t.op("MatMul", t.op("Softmax", scores), v), [0, 2, 1, 3])
