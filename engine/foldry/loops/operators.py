"""The types and operators of the loop IR, and how to build well-typed expressions."""

from foldry.loops.ir import Const, Expr, Op

FLOATS = ("float16", "bfloat16", "float32", "float64")
INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
DTYPES = (*FLOATS, *INTEGERS, "bool")
INDEX_TYPES = ("int32", "int64")

# "div" is for floats. Of the two choices, only "if_then_else" leaves the other arm unevaluated.
INTEGER_DIVISIONS = ("floordiv", "floormod", "truncdiv", "truncmod")
ARITHMETIC = ("add", "sub", "mul", "div", *INTEGER_DIVISIONS)
COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
CHOICES = ("select", "if_then_else")
BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor", "shift_left", "shift_right")
FLOAT_UNARY = (
    *("exp", "exp2", "exp10", "log", "log2", "log10", "log1p", "sqrt", "rsqrt", "erf", "sigmoid"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh"),
    *("atanh", "floor", "ceil", "trunc", "round", "nearbyint", "fabs", "isnan"),
)
FLOAT_BINARY = ("pow", "fmod", "atan2", "hypot", "copysign", "nextafter")
# Each operator's number of operands. "cast" and "reinterpret" take one, and any type as a result.
OPERATORS = {
    **dict.fromkeys(("not", "bitwise_not", "popcount", *FLOAT_UNARY), 1),
    **dict.fromkeys((*ARITHMETIC, *COMPARISONS, *BITWISE, *FLOAT_BINARY), 2),
    **dict.fromkeys(("min", "max", "and", "or"), 2),
    **dict.fromkeys(CHOICES, 3),
    "q_multiply_shift": 4,
}


def bits(dtype: str) -> int:
    return 8 if dtype == "bool" else int(dtype.lstrip("bfloatuin"))


def limits(dtype: str) -> tuple[int, int]:
    """The least and the greatest value of an integer type, or of bool."""
    if dtype == "bool":
        return 0, 1
    count = 1 << bits(dtype)
    return (0, count - 1) if dtype.startswith("u") else (-count // 2, count // 2 - 1)


def is_zero(expr: Expr) -> bool:
    return isinstance(expr, Const) and expr.value == 0


def conjuncts(condition: Expr | None) -> tuple[Expr, ...]:
    if isinstance(condition, Op) and condition.op == "and":
        return tuple(part for side in condition.args for part in conjuncts(side))
    return () if condition is None else (condition,)


def cast(value: Expr, dtype: str) -> Expr:
    if value.dtype == dtype:
        return value
    if isinstance(value, Const) and value.dtype not in FLOATS:
        low, high = limits(dtype) if dtype not in FLOATS else (-(2**53), 2**53)
        if low <= value.value <= high:
            return Const(value.value, dtype)
    return Op("cast", (value,), dtype)


def common_type(a: str, b: str) -> str:
    """The type in which TVM combines two operands."""
    if (a in FLOATS) != (b in FLOATS):
        return a if a in FLOATS else b
    if "bfloat16" in (a, b) and a != b:
        return b if a == "bfloat16" else a
    return max(a, b, key=lambda dtype: (dtype != "bool", bits(dtype), dtype.startswith("u")))


def apply(op: str, *args: Expr) -> Op:
    """The operator on `args`, which are first cast to their common type."""
    condition, operands = (args[:1], args[1:]) if op in CHOICES else ((), args)
    dtype = common_type(operands[0].dtype, operands[-1].dtype)
    result = "bool" if op in (*COMPARISONS, "isnan") else dtype
    return Op(op, (*condition, *(cast(operand, dtype) for operand in operands)), result)
