"""Operators that combine the elements along axes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from foldry.foreign.mlir.reading.call import Call, dims_of, rank_of, reads, static
from foldry.foreign.translation import known

REDUCTIONS = {"mean": "ReduceMean", "sum": "ReduceSum", "amax": "ReduceMax", "amin": "ReduceMin"}
SOFTMAXES = {"softmax": "Softmax", "log_softmax": "LogSoftmax"}


@reads("mean.dim sum.dim_IntList amax amin")
def reduced(c: Call, x: ir.Value, axes: list[int] | None, keep: bool, *_: Any) -> ir.Value:
    known(c.dtype != ir.DataType.BOOL and rank_of(x))
    return c.op(REDUCTIONS[c.stem], c.tensor(x), axes or None, keepdims=int(keep))


reads("mean sum")(lambda c, x, _: reduced(c, x, None, False))


@reads("max.dim min.dim argmax argmin")
def extreme(c: Call, x: ir.Value, axis: int, keep: bool) -> Sequence[ir.Value]:
    known(axis is not None and x.dtype != ir.DataType.BOOL)
    which = c.stem[-3:].title()
    place = c.op(f"Arg{which}", x, axis=axis, keepdims=int(keep))
    if c.stem.startswith("arg"):
        return [place]
    return [c.op(f"Reduce{which}", x, [axis], keepdims=int(keep)), place]


@reads("any.dim all.dim")
def quantified(c: Call, x: ir.Value, axis: int, keep: bool) -> ir.Value:
    flags = c.cast(c.tensor(x, ir.DataType.BOOL), ir.DataType.INT32)
    return c.tensor(
        c.op("ReduceMax" if c.stem == "any" else "ReduceMin", flags, [axis], keepdims=int(keep))
    )


@reads("var_mean.correction var.correction var_mean.dim var.dim")
def moments(
    c: Call, x: ir.Value, axes: list[int] | None, correction: float | None, keep: bool
) -> Sequence[ir.Value]:
    axes = axes or list(range(rank_of(x)))
    mean = c.op("ReduceMean", x, axes)
    centered = c.op("Sub", x, mean)
    variance = c.op("ReduceMean", c.op("Mul", centered, centered), axes, keepdims=int(keep))
    if correction != 0:
        count = math.prod(static([dims_of(x)[axis] for axis in axes]))
        factor = count / max(0, count - (1 if correction is None else correction))
        variance = c.op("Mul", variance, c.tensor(factor))
    if c.stem == "var":
        return [variance]
    return [variance, mean if keep else c.op("Squeeze", mean, axes)]


@reads("softmax.int _softmax log_softmax.int _log_softmax")
def softmax(c: Call, x: ir.Value, axis: int, _: Any) -> ir.Value:
    known(rank_of(x))
    return c.op(SOFTMAXES[c.stem.lstrip("_")], c.tensor(x), axis=axis)


@reads("_safe_softmax")
def safe_softmax(c: Call, x: ir.Value, axis: int, _: Any = None) -> ir.Value:
    """A row that is masked whole gives zeros."""
    x = c.tensor(x)
    masked = c.op("Equal", c.op("ReduceMax", x, [axis]), c.tensor(-np.inf))
    return c.op("Where", masked, c.tensor(0), c.op("Softmax", x, axis=axis))


reads("cumsum")(lambda c, x, axis, _: c.op("CumSum", c.tensor(x), np.int64(axis)))
