"""Normalizations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from foldry.foreign.mlir.reading.call import Call, dims_of, rank_of, reads, static
from foldry.foreign.mlir.reading.reductions import moments
from foldry.foreign.mlir.tensors import HALVES
from foldry.foreign.translation import known


def _or_filled(c: Call, given: ir.Value | None, dims: Sequence[Any], fill: int) -> ir.Value:
    return given or c.translation.constant(np.full(static(dims), fill, c.dtype.numpy()))


@reads("batch_norm native_batch_norm _native_batch_norm_legit_functional")
def batch_norm(c: Call, x: ir.Value, *operands: Any) -> Sequence[ir.Value]:
    *stored, training, momentum, epsilon = operands[:7]
    known(isinstance(training, bool))
    # Without running statistics, PyTorch uses the batch's in either mode.
    known(stored[2] is not None or (training and c.mode != "inference"))
    given = [
        _or_filled(c, v, dims_of(x)[1:2], n) for v, n in zip(stored, (1, 0, 0, 1), strict=True)
    ]
    settings = {
        "epsilon": epsilon,
        "momentum": 1 - momentum,
        "training_mode": int(training) or None,
    }
    # In training, ONNX Runtime updates the statistics in place, so no other reader may share them.
    running = [_copied(c, value) if training else value for value in given[2:]]
    results = 3 if training else 1
    y = c.multi_op("BatchNormalization", results, x, *given[:2], *running, **settings)[0]
    if c.results_read == 1 or not training or c.dtype in HALVES:
        return [y]
    return [y, *_statistics(c, x, given[2:], momentum, epsilon)][: c.results_read]


def _copied(c: Call, value: ir.Value) -> ir.Value:
    stored = value.const_value
    return value if stored is None else c.translation.constant(stored.numpy().copy())


def _statistics(
    c: Call, x: ir.Value, running: list[ir.Value], momentum: float, epsilon: float
) -> list[ir.Value]:
    """The batch's mean and inverse deviation, and then the new running mean and variance."""
    axes = [0, *range(2, rank_of(x))]
    variance, mean = running[::-1] if c.mode == "inference" else moments(c, x, axes, 0, False)
    saved = [mean, c.op("Reciprocal", c.op("Sqrt", c.op("Add", variance, c.tensor(epsilon))))]
    if c.results_read <= 3 or c.mode == "inference":
        return [*saved, *running]
    unbiased = moments(c, x, axes, 1, False)[0]
    return saved + [
        c.op("Add", c.op("Mul", old, c.tensor(1 - momentum)), c.op("Mul", new, c.tensor(momentum)))
        for old, new in zip(running, (mean, unbiased), strict=True)
    ]


@reads("_native_batch_norm_legit_no_training")
def inference_batch_norm(c: Call, x: ir.Value, *operands: Any) -> Sequence[ir.Value]:
    return batch_norm(c, x, *operands[:4], False, *operands[4:])


@reads("layer_norm native_layer_norm")
def layer_norm(c: Call, x: ir.Value, dims: list[int], *operands: Any) -> Sequence[ir.Value]:
    scale, bias, epsilon = operands[:3]
    given = [c.tensor(v) for v in (x, _or_filled(c, scale, dims, 1), bias) if v is not None]
    results = min(c.results_read, 3 if c.dtype == ir.DataType.FLOAT else 1)
    return c.multi_op("LayerNormalization", results, *given, axis=-len(dims), epsilon=epsilon)


@reads("rms_norm")
def rms_norm(c: Call, x: ir.Value, dims: list[int], scale: Any, epsilon: Any) -> ir.Value:
    known(c.dtype in (ir.DataType.FLOAT, ir.DataType.DOUBLE))
    epsilon = np.finfo(c.dtype.numpy()).eps if epsilon is None else epsilon
    square = c.op("ReduceMean", c.op("Mul", x, x), list(range(-len(dims), 0)))
    unit = c.op("Div", x, c.op("Sqrt", c.op("Add", square, c.tensor(epsilon))))
    return unit if scale is None else c.op("Mul", unit, c.tensor(scale))


@reads("group_norm")
def group_norm(c: Call, x: ir.Value, groups: int, *operands: Any) -> ir.Value:
    *affine, epsilon, _ = operands
    neutral = [_or_filled(c, None, [groups], fill) for fill in (1, 0)]
    grouped = c.op("Reshape", x, [0, groups, -1])
    y = c.reshape(c.op("InstanceNormalization", grouped, *neutral, epsilon=epsilon), c.extents(x))
    for kind, value in zip(("Mul", "Add"), affine, strict=True):
        if value is not None:
            y = c.op(kind, y, c.reshape(value, [-1, *[1] * (rank_of(x) - 2)]))
    return y
