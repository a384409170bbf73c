"""Element-wise operators, reductions and products."""

import math
from functools import partial
from typing import Any

import numpy as np
from onnx_ir import Value

from foldry.foreign.relax.building import Building
from foldry.foreign.relax.operators.table import OPERATORS, axes_of, translates
from foldry.foreign.relax.terms import need
from foldry.graph.facts import dtype

UNARY = {
    "abs": "Abs", "acos": "Acos", "acosh": "Acosh", "asin": "Asin", "asinh": "Asinh",
    "atan": "Atan", "atanh": "Atanh", "ceil": "Ceil", "cos": "Cos", "cosh": "Cosh", "erf": "Erf",
    "exp": "Exp", "floor": "Floor", "isinf": "IsInf", "isnan": "IsNaN", "log": "Log",
    "logical_not": "Not", "negative": "Neg", "round": "Round", "sigmoid": "Sigmoid",
    "sign": "Sign", "sin": "Sin", "sinh": "Sinh", "sqrt": "Sqrt", "tan": "Tan", "tanh": "Tanh",
}  # fmt: skip
BINARY = {
    "add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "power": "Pow",
    "maximum": "Max", "minimum": "Min", "equal": "Equal", "greater": "Greater", "less": "Less",
    "greater_equal": "GreaterOrEqual", "less_equal": "LessOrEqual", "logical_and": "And",
    "logical_or": "Or", "logical_xor": "Xor",
}  # fmt: skip
REDUCTIONS = {
    "sum": "ReduceSum", "mean": "ReduceMean", "max": "ReduceMax", "min": "ReduceMin",
    "prod": "ReduceProd",
}  # fmt: skip
_LOGICAL = ("And", "Not", "Or", "Xor")


def _require_fitting(op_type: str, x: Value) -> None:
    is_bool = dtype(x).name == "BOOL"
    need(op_type == "Equal" or is_bool == (op_type in _LOGICAL), "ONNX lacks it for this type")


def _unary(op_type: str, t: Building, x: Value) -> Value:
    _require_fitting(op_type, x)
    need(op_type in ("Abs", "Neg", "Not", "Sign") or dtype(x).is_floating_point(), "not a float")
    return t.op(op_type, x)


def _binary(op_type: str, t: Building, x1: Value, x2: Value) -> Value:
    _require_fitting(op_type, x1)
    need(dtype(x1) == dtype(x2), "its operands have different types")
    return t.op(op_type, x1, x2)


def _reduce(op_type: str, t: Building, x: Value, axis: Any = None, keepdims: bool = False) -> Value:
    need(op_type != "ReduceMean" or dtype(x).is_floating_point(), "it is a mean of integers")
    _require_fitting(op_type, x)
    axes = axes_of(x, axis)
    return t.op(op_type, x, axes, keepdims=int(keepdims)) if axes else x


def _position(
    op_type: str, t: Building, x: Value, axis: Any = None, keepdims: Any = False
) -> Value:
    need(axis is not None, "it has no axis")
    return t.op(op_type, x, axis=axis, keepdims=int(keepdims))


OPERATORS.update({name: partial(_unary, op_type) for name, op_type in UNARY.items()})
OPERATORS.update({name: partial(_binary, op_type) for name, op_type in BINARY.items()})
OPERATORS.update({name: partial(_reduce, op_type) for name, op_type in REDUCTIONS.items()})
OPERATORS.update(argmax=partial(_position, "ArgMax"), argmin=partial(_position, "ArgMin"))


@translates("not_equal")
def not_equal(t: Building, x1: Value, x2: Value) -> Value:
    return t.op("Not", _binary("Equal", t, x1, x2))


@translates("square")
def square(t: Building, x: Value) -> Value:
    return _binary("Mul", t, x, x)


@translates("rsqrt")
def rsqrt(t: Building, x: Value) -> Value:
    return t.op("Reciprocal", _unary("Sqrt", t, x))


@translates("clip")
def clip(t: Building, x: Value, min: float, max: float) -> Value:
    need(min <= max, "its bounds are crossed")
    if dtype(x).is_integer():
        limits = np.iinfo(dtype(x).numpy())
        min, max = limits.min if min == -math.inf else min, limits.max if max == math.inf else max
    return t.op("Clip", x, t.scalar(min, x), t.scalar(max, x))


@translates("where")
def where(t: Building, condition: Value, x1: Value, x2: Value) -> Value:
    return t.op("Where", condition, x1, x2)


@translates("astype")
def astype(t: Building, x: Value, dtype: str) -> Value:
    return t.cast(x, dtype)


@translates("variance")
def variance(t: Building, x: Value, axis: Any = None, keepdims: bool = False) -> Value:
    centered = t.op("Sub", x, _reduce("ReduceMean", t, x, axis, True))
    return _reduce("ReduceMean", t, square(t, centered), axis, keepdims)


@translates("std")
def std(t: Building, x: Value, axis: Any = None, keepdims: bool = False) -> Value:
    return t.op("Sqrt", variance(t, x, axis, keepdims))


@translates("cumsum")
def cumsum(t: Building, data: Value, axis: int, dtype: Any = None, exclusive: Any = False) -> Value:
    return t.op("CumSum", t.cast(data, dtype), np.int64(axis), exclusive=int(bool(exclusive)))


@translates("matmul")
def matmul(t: Building, x1: Value, x2: Value, out_dtype: str | None = None) -> Value:
    return _binary("MatMul", t, t.cast(x1, out_dtype), t.cast(x2, out_dtype))


@translates("linear")
def linear(
    t: Building, data: Value, weight: Value, bias: Value | None = None, out_dtype: Any = None
) -> Value:
    y = matmul(t, data, t.op("Transpose", weight), out_dtype)
    return y if bias is None else t.op("Add", y, bias)


@translates("einsum")
def einsum(t: Building, operands: tuple[Value, ...], subscripts: str) -> Value:
    return t.op("Einsum", *operands, equation=subscripts)


@translates("floor_mod")
def floor_mod(t: Building, x1: Value, x2: Value) -> Value:
    need(dtype(x1).is_integer(), "ONNX has it only for integers")
    return _binary("Mod", t, x1, x2)
