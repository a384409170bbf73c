"""The loop IR's operators as ONNX's."""

import math
from collections.abc import Callable

from foldry.loops.ir import Op
from foldry.loops.operators import FLOATS
from foldry.loops.to_onnx.graph import Graph, InexpressibleError

_SAME_NAME = (
    *("add", "sub", "mul", "div", "min", "max", "and", "or", "not", "pow", "exp", "log", "sqrt"),
    *("erf", "sigmoid", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"),
    *("asinh", "acosh", "atanh", "floor", "ceil", "round"),
)
_DIRECT = {
    **{name: name.capitalize() for name in _SAME_NAME},
    **{f"bitwise_{name}": f"Bitwise{name.capitalize()}" for name in ("and", "or", "xor", "not")},
    "eq": "Equal",
    "lt": "Less",
    "le": "LessOrEqual",
    "gt": "Greater",
    "ge": "GreaterOrEqual",
    "select": "Where",
    "if_then_else": "Where",
    "truncdiv": "Div",
    "floormod": "Mod",
    "nearbyint": "Round",
    "fabs": "Abs",
    "isnan": "IsNaN",
}


def _floordiv(g: Graph, dtype: str, a: str, b: str) -> str:
    inexact = g.node("Not", g.node("Equal", g.node("Mod", a, b), _truncmod(g, a, b)))
    return g.node("Sub", g.node("Div", a, b), g.cast(inexact, dtype))


def _truncmod(g: Graph, a: str, b: str) -> str:
    return g.node("Sub", a, g.node("Mul", g.node("Div", a, b), b))


def _shift_factor(g: Graph, dtype: str, count: str) -> str:
    one, places = g.constant(1, "uint64"), g.cast(count, "uint64")
    return g.cast(g.node("BitShift", one, places, direction="LEFT"), dtype)


def _logarithm(base: int) -> Callable[[Graph, str, str], str]:
    return lambda g, dtype, x: g.node("Div", g.node("Log", x), g.constant(math.log(base), dtype))


_COMPOSED: dict[str, Callable[..., str]] = {
    "cast": lambda g, dtype, x: g.cast(x, dtype),
    "ne": lambda g, _, a, b: g.node("Not", g.node("Equal", a, b)),
    "floordiv": _floordiv,
    "truncmod": lambda g, _, a, b: _truncmod(g, a, b),
    "fmod": lambda g, _, a, b: g.node("Mod", a, b, fmod=1),
    "shift_left": lambda g, dtype, a, b: g.node("Mul", a, _shift_factor(g, dtype, b)),
    "shift_right": lambda g, dtype, a, b: _floordiv(g, dtype, a, _shift_factor(g, dtype, b)),
    "rsqrt": lambda g, _, x: g.node("Reciprocal", g.node("Sqrt", x)),
    "exp2": lambda g, dtype, x: g.node("Pow", g.constant(2, dtype), x),
    "exp10": lambda g, dtype, x: g.node("Pow", g.constant(10, dtype), x),
    "log2": _logarithm(2),
    "log10": _logarithm(10),
    "trunc": lambda g, _, x: g.node("Mul", g.node("Sign", x), g.node("Floor", g.node("Abs", x))),
}


def elementwise(g: Graph, expr: Op, operands: list[str]) -> str:
    if expr.op == "ne" and expr.args[0].dtype in FLOATS:  # In TVM, NaN is not unequal either.
        return g.node("Or", g.node("Less", *operands), g.node("Greater", *operands))
    if expr.op in _DIRECT:
        return g.node(_DIRECT[expr.op], *operands)
    if expr.op in _COMPOSED:
        return _COMPOSED[expr.op](g, expr.dtype, *operands)
    raise InexpressibleError(f"uses {expr.op}, which ONNX lacks")
