"""Reading expressions, and what the names in them stand for."""

import ast
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from itertools import pairwise

from foldry.formats.tvmscript import intrinsics, syntax
from foldry.formats.tvmscript.syntax import ScriptError, arguments, dotted, elements, unsupported
from foldry.formats.tvmscript.typing_rules import Operand, converted, infix, operation, typed
from foldry.loops.ir import Buffer, Const, Expr, Load, Op
from foldry.loops.operators import DTYPES, INTEGERS, cast
from foldry.loops.traversal import levels

# A name that stands for a Load is a mutable scalar: the one element of a buffer.
Meaning = Operand | Buffer | str | tuple[Operand, ...]

_INFIX: dict[type[ast.AST], str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.FloorDiv: "floordiv",
    ast.Mod: "floormod", ast.BitAnd: "bitwise_and", ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor", ast.LShift: "shift_left", ast.RShift: "shift_right",
    ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
    ast.And: "and", ast.Or: "or",
}  # fmt: skip


class Expressions:
    def __init__(self) -> None:
        self.names: ChainMap[str, Meaning] = ChainMap()
        # The names under which the dialect may be imported.
        self.dialects = {"T", "tir", "tirx", "tvm.script.tir", "tvm.script.tirx", "tvm.tir"}
        self._depth = 0
        self._nodes_left = syntax.MAX_NODES

    @contextmanager
    def scope(self) -> Iterator[None]:
        self.names = self.names.new_child()
        yield
        self.names = self.names.parents

    def member(self, node: ast.expr) -> str:
        """`axis.remap` for `T.axis.remap` or a call of it; empty for what is not the dialect's."""
        name = dotted(node)
        prefix = next((d for d in self.dialects if name.startswith(d + ".")), None)
        return name[len(prefix) + 1 :] if prefix else ""

    def expr(self, node: ast.expr) -> Expr:
        return typed(node, self.operand(node))

    def integer(self, node: ast.expr) -> Expr:
        if (value := self.expr(node)).dtype not in INTEGERS:
            raise ScriptError(node, f"expected an integer, not {value.dtype}")
        return value

    def condition(self, node: ast.expr) -> Expr:
        return cast(self.expr(node), "bool")

    def text(self, node: ast.expr) -> str:
        value = node.value if isinstance(node, ast.Constant) else self.meaning(node)
        if not isinstance(value, str):
            raise ScriptError(node, "expected a string")
        return value

    def dtype(self, node: ast.expr) -> str:
        if (name := self.member(node) or self.text(node)) not in DTYPES:
            raise ScriptError(node, f"the type {name!r} is not one of {', '.join(DTYPES)}")
        return name

    def meaning(self, node: ast.expr) -> Meaning | None:
        """What a name stands for; None for anything but a name."""
        if not isinstance(node, ast.Name):
            return None
        if node.id not in self.names:
            raise ScriptError(node, f"`{node.id}` is not defined here")
        return self.names[node.id]

    def element(self, node: ast.Subscript) -> Load:
        if not isinstance(buffer := self.meaning(node.value), Buffer):
            raise ScriptError(node, "only a buffer can be indexed")
        indices = tuple(map(self.integer, elements(node.slice)))
        if len(indices) != len(buffer.shape):
            complaint = f"`{buffer.name}` takes {len(buffer.shape)} indices, not {len(indices)}"
            raise ScriptError(node, complaint)
        return Load(buffer, indices)

    def operand(self, node: ast.expr) -> Operand:
        if self._depth == syntax.MAX_EXPRESSION_DEPTH:
            raise syntax.too_deep(node, "expressions are", syntax.MAX_EXPRESSION_DEPTH)
        self._depth += 1
        try:
            value = self._read(node)
        finally:
            self._depth -= 1
        if not self._depth and isinstance(value, Op | Load):
            self._measure(node, value)
        return value

    def _measure(self, node: ast.expr, value: Expr) -> None:
        """Chained operators and `T.abs` make an expression larger and deeper than its text."""
        for depth, level in enumerate(levels(value), 1):
            self._nodes_left -= len(level)
            if self._nodes_left < 0:
                complaint = f"the script has more than {syntax.MAX_NODES:,} operands. Split it up"
                raise ScriptError(node, complaint, "limit-exceeded")
            if depth > syntax.MAX_EXPRESSION_DEPTH:
                raise syntax.too_deep(node, "expressions are", syntax.MAX_EXPRESSION_DEPTH)

    def _read(self, node: ast.expr) -> Operand:
        match node:
            case ast.Constant(value=int() | float() as number):
                return number
            case ast.Name():
                if not isinstance(value := self.meaning(node), Operand):
                    raise ScriptError(node, f"`{node.id}` is not a number")
                return value
            case ast.Subscript():
                return self.element(node)
            case ast.BinOp() if type(node.op) in _INFIX:
                left, right = self.operand(node.left), self.operand(node.right)
                return infix(node, _INFIX[type(node.op)], left, right)
            case ast.UnaryOp():
                return self._unary(node)
            case ast.BoolOp():
                return _chain(node, _INFIX[type(node.op)], [self.expr(v) for v in node.values])
            case ast.Compare() if all(type(op) in _INFIX for op in node.ops):
                sides = pairwise([self.operand(side) for side in (node.left, *node.comparators)])
                tests = zip(node.ops, sides, strict=True)
                return _chain(node, "and", [infix(node, _INFIX[type(o)], *s) for o, s in tests])
            case ast.IfExp():
                parts = [self.expr(part) for part in (node.test, node.body, node.orelse)]
                return operation(node, "if_then_else", *parts)
            case ast.Call():
                return self._call(node)
        raise unsupported(node, "a slice" if isinstance(node, ast.Slice) else "this expression")

    def _unary(self, node: ast.UnaryOp) -> Operand:
        value = self.operand(node.operand)
        if isinstance(node.op, ast.UAdd):
            return value
        if not isinstance(node.op, ast.USub):
            return operation(node, "not" if isinstance(node.op, ast.Not) else "bitwise_not", value)
        if isinstance(value, int | float):
            return -value
        if isinstance(value, Const):
            return converted(node, -value.value, value.dtype)
        return operation(node, "mul", value, converted(node, -1, value.dtype))

    def _call(self, call: ast.Call) -> Expr:
        name = self.member(call)
        if name in intrinsics.FUNCTIONS:
            count, build = intrinsics.FUNCTIONS[name]
            # Older scripts state the result's type, which the operands decide anyway.
            if len(call.args) != count or any(k.arg != "dtype" for k in call.keywords):
                raise ScriptError(call, f"{dotted(call)} takes {count} positional arguments")
            return build(call, *map(self.expr, call.args))
        if name in DTYPES:
            return self._constant(arguments(call, "expr")["expr"], name)
        if name in ("min_value", "max_value", "infinity"):
            return intrinsics.extreme(call, name, self.dtype(arguments(call, "dtype")["dtype"]))
        if name not in ("Cast", "cast", "reinterpret", "IntImm", "FloatImm", "const"):
            if not isinstance(call.func, ast.Attribute) or call.func.attr != "astype":
                raise unsupported(call, f"calling {dotted(call) or 'this'}")
            return cast(self.expr(call.func.value), self.dtype(arguments(call, "dtype")["dtype"]))
        order = ("value", "dtype") if name in ("cast", "const") else ("dtype", "value")
        given = arguments(call, *order)
        dtype = self.dtype(given["dtype"])
        if name == "reinterpret":
            return intrinsics.reinterpret(call, self.expr(given["value"]), dtype)
        if name in ("Cast", "cast"):
            return cast(self.expr(given["value"]), dtype)
        return self._constant(given["value"], dtype)

    def _constant(self, node: ast.expr, dtype: str) -> Expr:
        if isinstance(node, ast.Constant) and node.value in ("inf", "-inf", "nan"):
            return converted(node, float(self.text(node)), dtype)
        return converted(node, self.operand(node), dtype)


def _chain(node: ast.AST, op: str, operands: list[Operand] | list[Expr]) -> Operand:
    return reduce(lambda a, b: operation(node, op, a, b), operands[1:], typed(node, operands[0]))
