"""Well-typed expressions from operands as they are written, by the rules of TVM's parser."""

import ast
import math
import operator
from collections.abc import Callable

from foldry.formats.tvmscript.syntax import ScriptError
from foldry.loops import operators as ops
from foldry.loops.arithmetic import largest_float
from foldry.loops.ir import Const, Expr, Op
from foldry.loops.operators import FLOATS, INTEGERS

# A bare Python number has no type yet.
Operand = Expr | int | float

_PYTHON: dict[str, Callable[[float, float], float]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "floordiv": operator.floordiv,
    "floormod": operator.mod,
}
_OPERAND_TYPES = {
    **dict.fromkeys(ops.ARITHMETIC, (*FLOATS, *INTEGERS)),
    **dict.fromkeys((*ops.FLOAT_UNARY, *ops.FLOAT_BINARY, "div"), FLOATS),
    **dict.fromkeys((*ops.BITWISE, "bitwise_not"), (*INTEGERS, "bool")),
    **dict.fromkeys((*ops.INTEGER_DIVISIONS, "shift_left", "shift_right", "popcount"), INTEGERS),
    **dict.fromkeys(("and", "or", "not"), ("bool",)),
    "q_multiply_shift": ("int32",),
}


def typed(node: ast.AST, value: Operand) -> Expr:
    if isinstance(value, float):
        return Const(value, "float32")
    if isinstance(value, bool):
        return Const(value, "bool")
    if isinstance(value, int):
        return converted(node, value, "int32" if -(2**31) <= value < 2**31 else "int64")
    return value


def converted(node: ast.AST, value: Operand, dtype: str) -> Expr:
    """The value in another type. A constant stays a constant, and must fit."""
    number = value.value if isinstance(value, Const) else value
    if not isinstance(number, int | float):
        return ops.cast(number, dtype)
    if dtype in FLOATS:
        fits = not largest_float(dtype) < abs(number) < math.inf
    else:
        low, high = ops.limits(dtype)
        fits = low - 1 < number < high + 1
    if not fits:
        raise ScriptError(node, f"the number does not fit {dtype}. Use a wider type")
    return Const(number, dtype)


def operation(node: ast.AST, op: str, *operands: Operand) -> Expr:
    args = [typed(node, operand) for operand in operands]
    values = args[1:] if op in ops.CHOICES else args
    if op in ops.CHOICES and args[0].dtype != "bool":
        raise ScriptError(node, f"the condition is {args[0].dtype}. Compare it with something")
    dtype = ops.common_type(values[0].dtype, values[-1].dtype)
    if dtype not in _OPERAND_TYPES.get(op, ops.DTYPES):
        advice = "Use // or T.truncdiv" if op == "div" else "Cast the operands"
        raise ScriptError(node, f"`{op}` is not defined on {dtype}. {advice}")
    values = [converted(node, value, dtype) for value in values]
    return ops.apply(op, *args[: -len(values)], *values)


def infix(node: ast.AST, op: str, a: Operand, b: Operand) -> Operand:
    """An operator of Python's. It is computed between bare numbers, or integer constants."""
    if op in _PYTHON and isinstance(a, int | float) and isinstance(b, int | float):
        return _computed(node, op, a, b)
    if op in ops.COMPARISONS:
        a, b = _like(node, a, b), _like(node, b, a)
    result = operation(node, op, a, b)
    match result:
        case Op(args=(Const() as left, Const() as right)) if op in _PYTHON:
            if result.dtype in INTEGERS:
                return converted(node, _computed(node, op, left.value, right.value), result.dtype)
    return result


def _like(node: ast.AST, value: Operand, other: Operand) -> Operand:
    """A bare number takes the type of what it is compared with."""
    if not isinstance(value, int | float) or isinstance(other, int | float):
        return value
    adopts = isinstance(value, int) or other.dtype in FLOATS
    return converted(node, value, other.dtype) if adopts else value


def _computed(node: ast.AST, op: str, a: float, b: float) -> float:
    try:
        result = _PYTHON[op](a, b)
    except ArithmeticError as error:
        raise ScriptError(node, f"this cannot be computed ({error})") from None
    if isinstance(result, int) and result.bit_length() > 64:
        raise ScriptError(node, "the number does not fit any type. Use a smaller one")
    return result


def span(node: ast.AST, start: Expr, stop: Expr) -> tuple[Expr, Expr]:
    """The start and the extent of a range, in one type."""
    dtype = ops.common_type(start.dtype, stop.dtype)
    start, stop = ops.cast(start, dtype), ops.cast(stop, dtype)
    if start == Const(0, dtype):
        return start, stop
    if isinstance(stop, Op) and stop.op == "add" and start in stop.args:
        return start, stop.args[stop.args[0] == start]
    return start, typed(node, infix(node, "sub", stop, start))
