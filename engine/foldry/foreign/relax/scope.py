"""The meaning of names, literals and type annotations."""

import ast
import operator
import re
from collections import ChainMap
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from foldry.algebra import Expr, Int, floordiv, floormod, maximum, minimum, symbol
from foldry.foreign.relax.terms import (
    DTYPES,
    Shape,
    Stored,
    Tensor,
    UnfollowedError,
    dtype_named,
    need,
)
from foldry.foreign.translation import MISFITS
from foldry.formats.tvmscript.syntax import MAX_EXPRESSION_DEPTH, dotted, elements, too_deep
from foldry.shapes.inference import LARGEST_DIM, is_unwieldy

_ARITHMETIC: dict[object, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.FloorDiv: floordiv,
    ast.Mod: floormod, ast.Div: operator.truediv, "min": minimum, "max": maximum,
}  # fmt: skip
_MOST_DIMENSIONS = 32


def size_named(name: str) -> Expr:
    return symbol(name, 0, LARGEST_DIM)


class Scope:
    """A name stands for a type, a literal, a symbolic size, metadata, or None if unknown."""

    def __init__(self, names: ChainMap[str, Any], dialects: set[str]) -> None:
        self.names, self.dialects = names, dialects

    def inner(self) -> "Scope":
        return Scope(self.names.new_child(), self.dialects)

    def member(self, node: ast.expr) -> str:
        """`nn.relu` for `R.nn.relu(x)`; empty for what is not Relax's."""
        prefix, _, name = dotted(node).partition(".")
        return name if prefix in self.dialects else ""

    def type_of(self, node: ast.expr | None) -> Any:
        """What an annotation says. Sizes that it names become known."""
        try:
            return None if node is None else self._type(node)
        except (UnfollowedError, *MISFITS):
            return None

    def _type(self, node: ast.expr) -> Any:
        match node, self.member(node):
            case ast.List() | ast.Tuple() as listed, _:
                types = tuple(map(self.type_of, listed.elts))
                return types[0] if len(types) == 1 else types
            case ast.Call(args=[ast.List() | ast.Tuple() as listed]), "Tuple":
                return tuple(map(self.type_of, listed.elts))
            case ast.Call(args=parts), "Tuple":
                return tuple(map(self.type_of, parts))
            case ast.Call(args=[dims, *_]), "Shape":
                return Shape(self._dims(dims))
            case ast.Call() as tensor, "Tensor":
                return self._tensor(tensor)
        return None

    def _tensor(self, node: ast.Call) -> Tensor:
        given = dict(zip(("shape", "dtype", "vdevice", "ndim"), node.args, strict=False))
        given |= {str(keyword.arg): keyword.value for keyword in node.keywords}
        given = {k: v for k, v in given.items() if getattr(v, "value", v) is not None}
        if isinstance(given.get("shape"), ast.Constant) and "dtype" not in given:
            given["dtype"] = given.pop("shape")
        dims: tuple[Int | None, ...]
        if "shape" in given:
            dims = self._dims(given["shape"])
        else:
            need(0 <= (rank := self.literal(given["ndim"])) <= _MOST_DIMENSIONS, "no rank")
            dims = (None,) * rank
        need("vdevice" not in given, "it is placed on a device")
        return Tensor(dtype_named(self.literal(given["dtype"])), dims)

    def _dims(self, node: ast.expr) -> tuple[Int, ...]:
        if not isinstance(node, ast.Tuple | ast.List):
            dims = tuple(self.literal(node))
        else:
            dims = tuple(map(self._size, elements(node)))
        sizes = (isinstance(d, Expr) or (type(d) is int and 0 <= d < 2**63) for d in dims)
        need(all(sizes), "not sizes")
        return dims

    def _size(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            need(re.fullmatch(r"[\w\s+\-*/%(),.]{1,200}", node.value), "not a size")
            with suppress(SyntaxError):
                node = ast.parse(node.value.strip(), mode="eval").body
        for name in (part.id for part in ast.walk(node) if isinstance(part, ast.Name)):
            if self.names.get(name) is None and name != "T":
                self.names[name] = size_named(name)
        return self.literal(node)

    def literal(self, node: ast.expr) -> Any:
        """What an expression without tensors stands for."""
        return self.evaluate(node, _no_tensors)

    def evaluate(self, node: ast.expr, other: Callable[..., Any], depth: int = 0) -> Any:
        """`other` is given a node that works on tensors, and a way to evaluate its parts."""
        if depth > MAX_EXPRESSION_DEPTH:
            raise too_deep(node, "expressions are", MAX_EXPRESSION_DEPTH)

        def of(part: ast.expr) -> Any:
            return self.evaluate(part, other, depth + 1)

        match node:
            case ast.Constant(value=bool() | int() | float() | str() | None as value):
                return value
            case ast.Tuple(parts):
                return tuple(map(of, parts))
            case ast.List(parts):
                return list(map(of, parts))
            case ast.Name(name) if is_literal(self.names.get(name)):
                return self.names[name]
            case ast.UnaryOp(ast.USub(), inner):
                x = of(inner)
                return -x if isinstance(x, int | float | Expr) else other(node, of, x)
            case ast.BinOp(left, op, right):
                a, b = of(left), of(right)
                if isinstance(a, int | float | Expr) and isinstance(b, int | float | Expr):
                    return _bounded(_ARITHMETIC[type(op)](a, b))
                return other(node, of, a, b)
            case ast.Subscript(whole, key):
                return _item(of(whole), of(key))
            case ast.Call(args=given, keywords=[]) if self._makes_literal(node):
                return _made(dotted(node).rpartition(".")[2], *map(of, given))
        return other(node, of)

    def _makes_literal(self, node: ast.Call) -> bool:
        prefix, _, name = dotted(node).rpartition(".")
        if prefix in self.dialects:
            return name in ("shape", "prim_value", "str", "dtype", "tuple", "TupleGetItem")
        return (prefix, name) == ("", "float") or (
            prefix == "T" and name in (*DTYPES, "min", "max")
        )


def is_literal(meaning: object) -> bool:
    if isinstance(meaning, tuple | list):
        return all(map(is_literal, meaning))
    return isinstance(meaning, int | float | str | Expr | Stored)


def _no_tensors(node: ast.expr, *_: object) -> Any:
    raise UnfollowedError("it is not a constant")


def _bounded(number: Any) -> Any:
    too_large = is_unwieldy(number) if isinstance(number, Expr) else abs(number) > 1e308
    need(not too_large, "a size is too large")
    return number


def _item(whole: Any, key: Any) -> Any:
    if isinstance(whole, Stored):
        need(isinstance(key, int) or re.fullmatch(r"[\w.]+", key), "it has an unusual key")
        content = None if whole.content is None else whole.content[key]
        return Stored(f"{whole.text}[{key!r}]".replace("'", '"'), content)
    need(isinstance(whole, tuple | list), "only tuples can be indexed")
    return whole[key]


def _made(kind: str, *given: Any) -> Any:
    if kind == "tuple":
        return given
    if kind == "TupleGetItem":
        return _item(*given)
    if kind in ("min", "max"):
        return _ARITHMETIC[kind](*given)
    (x,) = given
    if kind.startswith("float"):
        with np.errstate(over="ignore"):
            return np.array(float(x), kind).item()
    return Shape(x) if kind == "shape" else x
