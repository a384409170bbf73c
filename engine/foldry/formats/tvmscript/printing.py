"""Expressions, attributes and names as text that TVM reads back unchanged."""

import keyword
import math
import re
from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from foldry.formats.tvmscript.intrinsics import NODE_CLASSES
from foldry.loops.ir import Attribute, Buffer, Const, Expr, Load, Op, Target, Var
from foldry.loops.operators import COMPARISONS

_RESERVED = frozenset({*keyword.kwlist, "T", "I", "range"})
# Each with its precedence.
_INFIX = {
    "or": ("or", 1), "and": ("and", 2),
    "eq": ("==", 4), "ne": ("!=", 4),
    "lt": ("<", 4), "le": ("<=", 4), "gt": (">", 4), "ge": (">=", 4),
    "add": ("+", 5), "sub": ("-", 5),
    "mul": ("*", 6), "div": ("/", 6), "floordiv": ("//", 6), "floormod": ("%", 6),
}  # fmt: skip
_NOT = 3
# The constants on the left, and on the right, with which TVM's operators drop an operand.
_FOLDED = {
    "add": ((0,), (0,)),
    "sub": ((), (0,)),
    **dict.fromkeys(("div", "floordiv", "floormod"), ((0,), (0, 1))),
    "mul": ((0, 1), (0, 1)),
}


def quoted(text: str) -> str:
    return '"' + text.encode("unicode_escape").decode().replace('"', '\\"') + '"'


def constant(const: Const) -> str:
    if const.dtype == "int32":
        return str(const.value)
    if const.dtype == "bool":
        return f"T.bool({bool(const.value)})"
    number = const.spelling if math.isfinite(const.value) else quoted(const.spelling)
    return f"T.{const.dtype}({number})"


def attribute(value: Attribute) -> str:
    match value:
        case dict():
            pairs = (f"{quoted(key)}: {attribute(item)}" for key, item in value.items())
            return "{" + ", ".join(pairs) + "}"
        case list():
            return "[" + ", ".join(map(attribute, value)) + "]"
        case str():
            return quoted(value)
        case Const():
            return f"T.int32({value.value})" if value.dtype == "int32" else constant(value)
        case Target(settings):
            return f"T.target({attribute(settings)})"
        case float() if not math.isfinite(value):
            return constant(Const(value, "float64"))
    return repr(value)


class Printer:
    """Gives variables and buffers plain names that never hide one another."""

    def __init__(self) -> None:
        self._names: dict[Var | Buffer, str] = {}
        self._taken: ChainMap[str, None] = ChainMap(dict.fromkeys(_RESERVED))
        self._suffixes: Counter[str] = Counter()

    @contextmanager
    def scope(self) -> Iterator[None]:
        outer, self._taken = self._taken, self._taken.new_child()
        yield
        self._taken = outer

    def fresh(self, hint: str) -> str:
        name = stem = re.sub(r"^(?=\d|$)|^__+|\W", "_", hint, flags=re.ASCII)
        while name in self._taken:
            self._suffixes[stem] += 1
            name = f"{stem}_{self._suffixes[stem]}"
        self._taken[name] = None
        return name

    def declare(self, thing: Var | Buffer) -> str:
        self._names[thing] = self.fresh(thing.name)
        return self._names[thing]

    def name(self, thing: Var | Buffer) -> str:
        return self._names[thing]

    def items(self, exprs: Iterable[Expr]) -> str:
        return ", ".join(map(self.expr, exprs))

    def expr(self, expr: Expr, context: int = 0) -> str:
        """In parentheses if it binds less tightly than `context`."""
        match expr:
            case Var():
                return self._names[expr]
            case Const():
                return constant(expr)
            case Load():
                return f"{self._names[expr.buffer]}[{self.items(expr.indices) or '()'}]"
            case Op("cast" | "reinterpret"):
                function = "Cast" if expr.op == "cast" else expr.op
                return f"T.{function}({quoted(expr.dtype)}, {self.items(expr.args)})"
            case Op("not"):
                text, precedence = f"not {self.expr(expr.args[0], _NOT)}", _NOT
            case Op(op, (left, right)) if op in _INFIX and not _would_fold(expr):
                symbol, precedence = _INFIX[op]
                first = self.expr(left, precedence + (op in COMPARISONS))
                text = f"{first} {symbol} {self.expr(right, precedence + 1)}"
            case _:
                plain = expr.op in ("min", "max") and not _would_fold(expr)
                function = expr.op if plain else NODE_CLASSES.get(expr.op, expr.op)
                return f"T.{function}({self.items(expr.args)})"
        return f"({text})" if precedence < context else text


def _would_fold(op: Op) -> bool:
    """Whether Python or TVM would simplify the operator's short spelling while reading it."""
    values = [arg.value if isinstance(arg, Const) else None for arg in op.args]
    if None not in values:
        return True
    return op.op in _FOLDED and any(
        value in folded for value, folded in zip(values, _FOLDED[op.op], strict=True)
    )
