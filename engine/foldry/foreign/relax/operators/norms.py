"""Normalizations, as TVM builds them: only `batch_norm` heeds `center` and `scale`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx_ir import DataType, Value

from foldry.foreign.relax.building import Building
from foldry.foreign.relax.operators.movement import full_like
from foldry.foreign.relax.operators.table import axes_of, translates
from foldry.foreign.relax.terms import need
from foldry.graph.facts import dtype, rank, shape, static


@translates("nn.batch_norm")
def batch_norm(
    t: Building, data: Value, gamma: Value, beta: Value, moving_mean: Value, moving_var: Value,
    axis: int, epsilon: float = 1e-5, center: bool = True, scale: bool = True,
    momentum: float = 0.1, training: bool = True,
) -> tuple[Value, ...]:  # fmt: skip
    (channel,) = axes_of(data, axis)
    statistics = (moving_mean, moving_var)
    _require_shapes(data, [channel], gamma, beta, *statistics)
    order = [n for n in range(rank(data)) if n != channel]
    order.insert(1, channel)
    x = t.transposed(data, order) if rank(data) > 1 else t.op("Unsqueeze", data, [0])
    gamma = gamma if scale else full_like(t, gamma, t.scalar(1, gamma))
    beta = beta if center else full_like(t, beta, t.scalar(0, beta))
    given = (x, gamma, beta, *statistics)
    if dtype(data) == DataType.DOUBLE:
        y, *moved = _in_doubles(t, given, epsilon, momentum if training else None)
    else:
        y, *moved = _normalized(t, given, epsilon, momentum if training else None)
    y = t.restored(y, order) if rank(data) > 1 else t.op("Squeeze", y, [0])
    return y, *(moved or statistics)


def _normalized(
    t: Building, given: Sequence[Value], epsilon: float, momentum: float | None
) -> Sequence[Value]:
    """Inference has no momentum. Relax's weighs the batch, and ONNX's the old value."""
    if momentum is None:
        return [t.op("BatchNormalization", *given, epsilon=_single(epsilon))]
    # ONNX Runtime updates the statistics in place, and something else may read them.
    operands = (*given[:3], *map(t.copy, given[3:]))
    mode = {"training_mode": 1, "momentum": 1.0 - momentum}
    return t.multi_op("BatchNormalization", 3, *operands, epsilon=_single(epsilon), **mode)


def _in_doubles(
    t: Building, given: Sequence[Value], epsilon: float, momentum: float | None
) -> Sequence[Value]:
    """ONNX's attributes are float32, so what their rounding loses is made up around the node."""
    x, gamma, beta, mean, variance = given
    if momentum is None:
        variance = t.op("Add", variance, t.scalar(epsilon - _single(epsilon), x))
        return _normalized(t, (x, gamma, beta, mean, variance), epsilon, None)
    gain = math.sqrt(_single(epsilon) / epsilon) if epsilon else 1.0
    y, *batch = _normalized(t, (t.op("Mul", x, t.scalar(gain, x)), *given[1:]), epsilon, 1.0)
    kept = [t.op("Mul", old, t.scalar(1 - momentum, x)) for old in (mean, variance)]
    added = [t.op("Mul", batch[n], t.scalar(momentum / gain ** (n + 1), x)) for n in (0, 1)]
    return [y, *(t.op("Add", *terms) for terms in zip(kept, added, strict=True))]


@translates("nn.layer_norm")
def layer_norm(
    t: Building, data: Value, gamma: Value, beta: Value, axes: Any, epsilon: float = 1e-5,
    center: bool = True, scale: bool = True,
) -> Value:  # fmt: skip
    inner = sorted(axes_of(data, axes))
    _require_shapes(data, inner, gamma, beta)
    order = [*(n for n in range(rank(data)) if n not in inner), *inner]
    x = t.transposed(data, order)
    y = t.op("LayerNormalization", x, gamma, beta, axis=-len(inner), epsilon=_single(epsilon))
    return t.restored(y, order)


@translates("nn.rms_norm", whole=True)
def rms_norm(t: Building, data: Value, weight: Value, axes: Any = -1, epsilon: Any = 1e-5) -> Value:
    inner = axes_of(data, axes)
    need(inner == [*range(inner[0], rank(data))], "its axes are not the last ones")
    y = _over_deviation(t, _widened(t, data), inner, epsilon)
    return t.cast(t.op("Mul", y, _widened(t, weight)), dtype(data))


@translates("nn.group_norm", whole=True)
def group_norm(
    t: Building, data: Value, gamma: Value, beta: Value, num_groups: int, channel_axis: int,
    axes: Any, epsilon: float = 1e-5, center: bool = True, scale: bool = True,
) -> Value:  # fmt: skip
    (channel,), dims = axes_of(data, channel_axis), [*shape(data)]
    dims[channel : channel + 1] = num_groups, static(dims[channel]) // num_groups
    inner = [channel + 1, *(n + (n > channel) for n in axes_of(data, axes))]
    x = t.op("Reshape", _widened(t, data), t.sizes(dims, data))
    unit = _over_deviation(t, t.op("Sub", x, t.op("ReduceMean", x, inner)), inner, epsilon)
    y = t.cast(t.op("Reshape", unit, t.sizes(shape(data), data)), dtype(data))
    along = [-1, *[1] * (rank(data) - 1 - channel)]
    gamma, beta = (t.op("Reshape", each, along) for each in (gamma, beta))
    return t.op("Add", t.op("Mul", y, gamma), beta)


@translates("nn.instance_norm", whole=True)
def instance_norm(
    t: Building, data: Value, gamma: Value, beta: Value, channel_axis: int, axes: Any,
    epsilon: float = 1e-5, center: bool = True, scale: bool = True,
) -> Value:  # fmt: skip
    need(axes_of(data, channel_axis)[0] not in axes_of(data, axes), "it mixes its channels")
    groups = static(shape(data)[channel_axis])
    return group_norm(t, data, gamma, beta, groups, channel_axis, axes, epsilon)


def _single(number: float) -> float:
    return float(np.float32(number))


def _require_shapes(data: Value, axes: list[int], *parameters: Value) -> None:
    wanted = [shape(data)[axis] for axis in axes]
    for parameter in parameters:
        pairs = zip(shape(parameter), wanted, strict=False)
        clash = any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)
        need(rank(parameter) == len(axes) and not clash, "its parameters do not fit its axes")
        need(dtype(parameter) == dtype(data), "its operands have different types")


def _widened(t: Building, x: Value) -> Value:
    return t.cast(x, "float32") if dtype(x).name == "FLOAT16" else x


def _over_deviation(t: Building, x: Value, axes: list[int], epsilon: float) -> Value:
    square = t.op("ReduceMean", t.op("Mul", x, x), axes)
    return t.op("Div", x, t.op("Sqrt", t.op("Add", square, t.scalar(epsilon, x))))
