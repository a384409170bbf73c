"""The functions that an expression may call, such as `T.max`, by their name after `T.`."""

import ast
import math
from collections.abc import Callable
from functools import partial

from foldry.formats.tvmscript.syntax import ScriptError
from foldry.formats.tvmscript.typing_rules import converted, infix, operation, typed
from foldry.loops import operators as ops
from foldry.loops.arithmetic import largest_float
from foldry.loops.ir import Const, Expr, Op
from foldry.loops.operators import FLOATS

# The classes of TVM's nodes. Unlike Python's operators, they never fold their operands.
NODE_CLASSES = {
    **{op: op.capitalize() for op in ("add", "sub", "mul", "min", "max", "and", "or", "not")},
    **{op: op.upper() for op in ops.COMPARISONS},
    "div": "Div",
    "truncdiv": "Div",
    "truncmod": "Mod",
    "floordiv": "FloorDiv",
    "floormod": "FloorMod",
    "select": "Select",
}


def _plain(op: str, node: ast.AST, *args: Expr) -> Expr:
    return operation(node, op, *args)


def _divide(node: ast.AST, a: Expr, b: Expr) -> Expr:
    return operation(node, "div" if a.dtype in FLOATS or b.dtype in FLOATS else "truncdiv", a, b)


def _ceildiv(node: ast.AST, a: Expr, b: Expr) -> Expr:
    raised = infix(node, "sub", infix(node, "add", a, b), 1)
    return typed(node, infix(node, "floordiv", raised, b))


def _abs(node: ast.AST, x: Expr) -> Expr:
    if x.dtype in FLOATS:
        return operation(node, "fabs", x)
    zero = Const(0, x.dtype)
    negated = operation(node, "sub", zero, x)
    return operation(node, "select", operation(node, "ge", x, zero), x, negated)


def _against_infinity(op: str, node: ast.AST, x: Expr) -> Expr:
    return operation(node, op, operation(node, "fabs", x), Const(math.inf, x.dtype))


# Each with its number of arguments.
FUNCTIONS: dict[str, tuple[int, Callable[..., Expr]]] = {
    **{op: (count, partial(_plain, op)) for op, count in ops.OPERATORS.items()},
    **{name: (ops.OPERATORS[op], partial(_plain, op)) for op, name in NODE_CLASSES.items()},
    "Div": (2, _divide),
    "div": (2, _divide),
    "power": (2, partial(_plain, "pow")),
    "indexdiv": (2, partial(_plain, "floordiv")),
    "indexmod": (2, partial(_plain, "floormod")),
    "ceildiv": (2, _ceildiv),
    "abs": (1, _abs),
    "isinf": (1, partial(_against_infinity, "eq")),
    "isfinite": (1, partial(_against_infinity, "lt")),
    "likely": (1, lambda _, condition: condition),
}


def extreme(node: ast.AST, name: str, dtype: str) -> Expr:
    """`T.min_value`, `T.max_value` or `T.infinity`."""
    if name == "infinity":
        return converted(node, math.inf, dtype)
    if dtype in FLOATS:
        largest = largest_float(dtype)
        return Const(largest if name == "max_value" else -largest, dtype)
    return Const(ops.limits(dtype)[name == "max_value"], dtype)


def reinterpret(node: ast.AST, value: Expr, dtype: str) -> Expr:
    if ops.bits(value.dtype) != ops.bits(dtype) or "bool" in (value.dtype, dtype):
        raise ScriptError(node, f"{value.dtype} cannot be reinterpreted as {dtype}. Use a cast")
    return Op("reinterpret", (value,), dtype)
