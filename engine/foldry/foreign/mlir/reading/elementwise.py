"""Operators that treat each element by itself."""

from typing import Any

import numpy as np
import onnx_ir as ir

from foldry.foreign.mlir.reading.call import READERS, Call, Size, dtype_of, rank_of, reads
from foldry.foreign.mlir.tensors import HALVES
from foldry.foreign.translation import known

_T = ir.DataType
UNARY = {
    "abs": "Abs", "acos": "Acos", "acosh": "Acosh", "asin": "Asin", "asinh": "Asinh",
    "atan": "Atan", "atanh": "Atanh", "cos": "Cos", "cosh": "Cosh", "erf": "Erf", "exp": "Exp",
    "hardswish": "HardSwish", "log": "Log", "logical_not": "Not", "mish": "Mish", "neg": "Neg",
    "reciprocal": "Reciprocal", "relu": "Relu", "sigmoid": "Sigmoid", "sin": "Sin",
    "sinh": "Sinh", "sqrt": "Sqrt", "tan": "Tan", "tanh": "Tanh",
}  # fmt: skip
ROUNDING = {"floor": "Floor", "ceil": "Ceil", "round": "Round"}
COMPARISONS = {
    "eq": "Equal", "lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual",
}  # fmt: skip
BINARY = {
    "maximum": "Max", "minimum": "Min", "logical_and": "And", "logical_or": "Or",
    "logical_xor": "Xor",
}  # fmt: skip
_ARITHMETIC = {"add": "Add", "sub": "Sub", "mul": "Mul", "div": "Div", "pow": "Pow"}
_BITWISE = {"and": "And", "or": "Or", "xor": "Xor", "not": "Not"}


def _overloads(stems: Any) -> str:
    return " ".join(f"{stem}.Tensor {stem}.Scalar" for stem in stems)


@reads(" ".join([*UNARY, *BINARY, "prims.sqrt"]))
def plain(c: Call, *operands: ir.Value) -> ir.Value:
    dtype = _T.FLOAT if c.widens and c.dtype in HALVES else c.dtype
    result = c.op((UNARY | BINARY)[c.stem], *(c.tensor(value, dtype) for value in operands))
    return result if dtype == c.dtype else c.cast(result, c.dtype)


@reads("floor ceil round round.decimals trunc fix")
def rounding(c: Call, x: ir.Value, decimals: int = 0) -> ir.Value:
    dtype = dtype_of(x)
    known(c.result.dtype in (None, dtype))
    known(decimals == 0 or (dtype in (_T.FLOAT, _T.DOUBLE) and abs(decimals) <= 22))
    if not dtype.is_floating_point():
        return x
    wide = _T.FLOAT if dtype in HALVES else dtype
    x = c.tensor(x, wide)
    if decimals:
        there, back = ("Mul", "Div") if decimals > 0 else ("Div", "Mul")
        power = c.tensor(10.0 ** abs(decimals), wide)
        return c.op(back, c.op("Round", c.op(there, x, power)), power)
    if c.stem in ROUNDING:
        result = c.op(ROUNDING[c.stem], x)
    else:  # ONNX Runtime keeps the sign of a zero only in the last operand.
        positive = c.op("Greater", x, c.tensor(0, wide))
        result = c.op("Where", positive, c.op("Floor", x), c.op("Ceil", x))
    return result if wide == dtype else c.cast(result, dtype)


@reads(_overloads(["add", "sub", "mul", "div"]) + " pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar")
def arithmetic(c: Call, a: Any, b: Any, alpha: float = 1) -> ir.Value:
    known(c.dtype != _T.BOOL and (c.stem != "div" or c.dtype.is_floating_point()))
    known(c.stem != "pow" or c.dtype.is_floating_point())
    # PyTorch does not round a number to 16 bits before it computes with it.
    is_wide = c.widens or alpha != 1 or not (_fits(a, c.dtype) and _fits(b, c.dtype))
    dtype = _T.FLOAT if is_wide and c.dtype in HALVES else c.dtype
    a, b = c.tensor(a, dtype), c.tensor(b, dtype)
    b = b if alpha == 1 else c.op("Mul", b, c.tensor(alpha, dtype))
    result = c.op(_ARITHMETIC["sub" if c.stem == "rsub" else c.stem], a, b)
    return result if dtype == c.dtype else c.cast(result, c.dtype)


def _fits(operand: Any, dtype: ir.DataType) -> bool:
    if isinstance(operand, ir.Value | Size):
        return isinstance(operand, ir.Value) and operand.dtype == dtype
    with np.errstate(all="ignore"):
        return bool(float(np.asarray(operand).astype(dtype.numpy())) == operand)


@reads("rsub.Scalar")
def subtracted_from(c: Call, a: ir.Value, b: Any, alpha: float) -> ir.Value:
    return arithmetic(c, b, a, alpha)


@reads(_overloads([*COMPARISONS, "ne"]))
def comparison(c: Call, a: ir.Value, b: Any) -> ir.Value:
    dtype = dtype_of(a)
    if isinstance(b, ir.Value):
        known(b.dtype == dtype or (rank_of(b) == 0 < rank_of(a) and dtype.is_floating_point()))
    elif not dtype.is_floating_point():
        dtype = _T.FLOAT if isinstance(b, float) else dtype if _fits(b, dtype) else _T.INT64
    known(dtype != _T.BOOL or c.stem in ("eq", "ne"))
    result = c.op(COMPARISONS.get(c.stem, "Equal"), c.tensor(a, dtype), c.tensor(b, dtype))
    return c.op("Not", result) if c.stem == "ne" else result


@reads(_overloads(["bitwise_and", "__and__"]) + " bitwise_or.Tensor __or__.Tensor bitwise_not")
def bitwise(c: Call, *operands: Any) -> ir.Value:
    known(c.dtype == _T.BOOL)
    return c.op(_BITWISE[c.stem.removeprefix("bitwise").strip("_")], *map(c.tensor, operands))


@reads("where.self where.Scalar where.ScalarSelf where.ScalarOther")
def where(c: Call, condition: ir.Value, a: Any, b: Any) -> ir.Value:
    known(c.dtype != _T.BOOL)
    return c.op("Where", c.tensor(condition, _T.BOOL), c.tensor(a), c.tensor(b))


@reads("masked_fill.Scalar masked_fill.Tensor")
def masked_fill(c: Call, x: ir.Value, mask: ir.Value, fill: Any) -> ir.Value:
    return where(c, mask, fill, x)


@reads("clamp hardtanh clamp_min")
def clamp(c: Call, x: ir.Value, low: Any, high: Any = None) -> ir.Value:
    bounds = [low, high]
    if c.dtype.is_floating_point():  # Left out, a bound would be the largest finite number.
        bounds = [-np.inf if low is None else low, np.inf if high is None else high]
    return c.op("Clip", c.tensor(x), *(None if b is None else c.tensor(b) for b in bounds))


@reads("elu")
def elu(c: Call, x: ir.Value, alpha: float, scale: float, input_scale: float) -> ir.Value:
    known(scale == input_scale == 1)
    return c.op("Elu", x, alpha=float(alpha))


@reads("to.dtype _to_copy to.dtype_layout to.other type_as prims.convert_element_type")
def converted(c: Call, x: ir.Value, *_: Any) -> ir.Value:
    known(c.dtype not in HALVES or x.dtype != _T.DOUBLE)
    return c.tensor(x)


reads("clone contiguous detach alias lift_fresh_copy")(lambda c, x, *_: x)
reads("clamp_max")(lambda c, x, high: clamp(c, x, None, high))
reads("relu6")(lambda c, x: clamp(c, x, 0, 6))
reads("rsqrt")(lambda c, x: c.op("Reciprocal", c.op("Sqrt", c.tensor(x))))
reads("square")(lambda c, x: c.op("Mul", c.tensor(x), c.tensor(x)))
reads("silu")(lambda c, x: c.op("Mul", x, c.op("Sigmoid", x)))
reads("gelu")(lambda c, x, approximate: c.op("Gelu", x, approximate=approximate))
reads("hardsigmoid")(lambda c, x: c.op("HardSigmoid", x, alpha=1 / 6, beta=0.5))
reads("leaky_relu")(lambda c, x, slope: c.op("LeakyRelu", x, alpha=float(slope)))
reads("isnan")(lambda c, x: c.op("IsNaN", x))

ELEMENTWISE = frozenset(name for name, reader in READERS.items() if reader.__module__ == __name__)
ROUNDINGS = frozenset(name for name, reader in READERS.items() if reader is rounding)
CONVERSIONS = frozenset(name for name, reader in READERS.items() if reader is converted)
"""A second tensor among their operands gives only the element type."""
