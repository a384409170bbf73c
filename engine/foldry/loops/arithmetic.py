"""What each operator computes on NumPy arrays, as TVM's code for the CPU does."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def numpy_type(dtype: str) -> np.dtype[Any]:
    return np.dtype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)


def largest_float(dtype: str) -> float:
    return float(np.nextafter(*np.array([math.inf, 0], numpy_type(dtype))))


def compute(op: str, args: list[Array], dtype: str) -> Array:
    """Integers wrap, and floats are rounded to `dtype` after each operator."""
    if op == "reinterpret":
        return np.asarray(args[0]).view(numpy_type(dtype))
    function = _FUNCTIONS[op] if args[0].dtype.kind in "biu" else _ON_FLOATS.get(op, _FUNCTIONS[op])
    return np.asarray(function(*args)).astype(numpy_type(dtype), copy=False)


def _fixed_point_product(x: Array, y: Array, fraction: Array, shift: Array) -> Array:
    """`x * y * 2 ** (shift - fraction)` in 64 bits, with halves rounded up."""
    product: Array = (x.astype(np.int64) << np.maximum(shift, 0)) * y
    dropped = fraction + np.maximum(-shift, 0).astype(np.int64)
    return np.asarray((product + (1 << (dropped - 1))) >> dropped)


_SAME_NAME = (
    *("exp", "exp2", "log", "log2", "log10", "log1p", "sqrt", "sin", "cos", "tan", "asin", "acos"),
    *("atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "floor", "ceil", "trunc", "fabs"),
    *("isnan", "pow", "fmod", "atan2", "hypot", "copysign", "nextafter", "add"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not"),
)
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _SAME_NAME},
    "cast": lambda x: x,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "floordiv": np.floor_divide,
    "floormod": np.mod,
    "truncdiv": lambda a, b: (a - np.fmod(a, b)) // b,
    "truncmod": np.fmod,
    "min": np.minimum,
    "max": np.maximum,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "not": np.logical_not,
    "select": np.where,
    "shift_left": np.left_shift,
    "shift_right": np.right_shift,
    "popcount": lambda x: np.bitwise_count(x.astype(f"u{x.itemsize}")),
    "q_multiply_shift": _fixed_point_product,
    "exp10": lambda x: np.pow(10, x),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": np.vectorize(math.erf, otypes=[np.float64]),
    "round": np.rint,
    "nearbyint": np.rint,
}
_ON_FLOATS: dict[str, Callable[..., Any]] = {
    "ne": lambda a, b: (a < b) | (a > b),  # False for NaN, like every other comparison.
    # A comparison and a choice: with a NaN on either side, the second operand is the result.
    "min": lambda a, b: np.where(a < b, a, b),
    "max": lambda a, b: np.where(a > b, a, b),
}
