"""Cuts a function into stretches, at each statement that Foldry does not follow.

Such a statement keeps its text and its place, so no effect is ever dropped or reordered.
"""

import ast
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from foldry.foreign.relax.scope import Scope, is_literal, size_named
from foldry.foreign.relax.stretch import Stretch
from foldry.foreign.relax.terms import Shape, Tensor, UnfollowedError
from foldry.foreign.translation import MISFITS
from foldry.formats.tvmscript.syntax import ScriptError, dotted, is_inert, names_bound

RETURN = "return"
"""The name under which a stretch binds what it returns."""
_TYPE_KEYWORDS = ("out_ty", "out_sinfo", "ty_args", "sinfo_args")


@dataclass(frozen=True)
class Part:
    function: ast.FunctionDef
    stretch: Stretch
    results: dict[str, Any]
    """The variables that later statements read, in the order of their bindings."""


@dataclass(frozen=True)
class Kept:
    node: ast.expr
    reason: str


def binding(statement: ast.stmt) -> tuple[str, ast.expr] | None:
    match statement:
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(
            ast.Name(name), _, ast.expr() as value
        ):
            return name, value
        case ast.Return(ast.expr() as value):
            return RETURN, value
    return None


def enter(function: ast.FunctionDef, outer: Scope) -> Scope:
    """The function's own scope, with its parameters."""
    scope = outer.inner()
    for parameter in function.args.args:
        if parameter.annotation is None:
            raise ScriptError(parameter, f"`{parameter.arg}` has no type. Annotate it")
        scope.names[parameter.arg] = scope.type_of(parameter.annotation)
    return scope


def meaning_of(node: ast.expr, name: str, scope: Scope) -> Any:
    """What a binding stands for if it is a size, a shape or another literal; else None."""
    match node:
        case ast.Call(args=[], keywords=[]) if dotted(node) in ("T.int64", "T.int32"):
            return size_named(name)
        case ast.Call() if dotted(node).rpartition(".")[2] == "TypeVar":
            return size_named(name)
        case ast.Call(args=[ast.Name(x)]) if scope.member(node) == "shape_of":
            held = scope.names.get(x)
            dims: Any = held.dims if isinstance(held, Tensor) else [None]
            return None if None in dims else Shape(dims)
    with suppress(UnfollowedError, *MISFITS):
        found = scope.literal(node)
        return found if is_literal(found) else None
    return None


def local_names(block: ast.With, scope: Scope) -> set[str]:
    """What a dataflow block binds and does not output. After it, these mean what they did."""
    calls = (each.value for each in block.body if isinstance(each, ast.Expr))
    outputs = (call for call in calls if scope.member(call) == "output")
    return {*names_bound(block)} - {name for call in outputs for name in names_in(call)}


def names_in(node: ast.expr) -> list[str]:
    return [part.id for part in ast.walk(node) if isinstance(part, ast.Name)]


def _last_bound(body: Sequence[ast.stmt]) -> str | None:
    """The name of a branch's result, which is all that leaves the branch."""
    for statement in reversed(body):
        if bound := binding(statement):
            return bound[0]
        if isinstance(statement, ast.If | ast.With):
            return _last_bound(statement.body)
    return None


class Splitter:
    def __init__(
        self,
        function: ast.FunctionDef,
        outer: Scope,
        returns: Mapping[str, Any],
        like: Mapping[str, Part],
    ) -> None:
        """`returns` has the types of other functions. Parts get the interfaces of `like`."""
        self.parts: dict[str, Part] = {}
        self.kept: list[Kept] = []
        self._function, self._returns, self._like = function, returns, like
        self._cuts = 0
        self._last_read: dict[str, tuple[int, int]] = {}
        for node in ast.walk(function):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                place = node.lineno, node.col_offset
                self._last_read[node.id] = max(place, self._last_read.get(node.id, place))
        scope = enter(function, outer)
        self._block(function.body, scope)
        self.result = scope.names.get(RETURN)

    def _block(self, body: Sequence[ast.stmt], scope: Scope) -> None:
        stretch = None
        for statement in body:
            reason = None
            if bound := binding(statement):
                stretch = stretch or self._open(scope, [])
                try:
                    stretch.bind(*bound)
                    stretch.statements.append(statement)
                    continue
                except UnfollowedError as error:
                    reason = str(error)
                    stretch = self._open(scope, stretch.statements)
            self._close(stretch)
            stretch = None
            self._keep(statement, scope, reason)
        self._close(stretch)

    def _open(self, scope: Scope, statements: Sequence[ast.stmt]) -> Stretch:
        stretch = Stretch(scope)
        if model := self._model():
            for text, (_, type) in model.stretch.inputs.items():
                stretch.input(text, type)
        for statement in statements:
            stretch.bind(*binding(statement) or ())
            stretch.statements.append(statement)
        return stretch

    def _model(self) -> Part | None:
        return self._like.get(f"{self._function.name}#{self._cuts}")

    def _close(self, stretch: Stretch | None) -> None:
        if stretch and stretch.statements:
            last = stretch.statements[-1]
            end = last.end_lineno or 0, last.end_col_offset or 0
            if model := self._model():
                wanted = [*model.results]
            else:
                *earlier, final = stretch.bound
                wanted = [n for n in earlier if self._last_read.get(n, (0, 0)) >= end]
                # A branch's result is its last binding, whatever that is called.
                wanted.append(final)
            if (stretch.calls or model) and stretch.bound.keys() >= {*wanted}:
                results = {name: stretch.bound[name] for name in wanted}
                name = f"{self._function.name}#{self._cuts}"
                self.parts[name] = Part(self._function, stretch, results)
            stretch.scope.names.update({n: stretch.type_of(v) for n, v in stretch.bound.items()})
        self._cuts += 1

    def _keep(self, statement: ast.stmt, scope: Scope, reason: str | None) -> None:
        match statement:
            case ast.With(items=[item]) if scope.member(item.context_expr) == "dataflow":
                own = local_names(statement, scope)
                hidden = {name: scope.names[name] for name in own if name in scope.names}
                self._block(statement.body, scope)
                scope.names.update(hidden)
            case ast.If():
                branches = scope.inner(), scope.inner()
                self._block(statement.body, branches[0])
                self._block(statement.orelse, branches[1])
                if result := _last_bound(statement.body):
                    first, second = (branch.names.get(result) for branch in branches)
                    scope.names[result] = first if first == second else None
            case _ if bound := binding(statement):
                name, value = bound
                meaning = meaning_of(value, name, scope)
                if meaning is None:
                    meaning = scope.type_of(getattr(statement, "annotation", None))
                    meaning = self._stated_type(value, scope) or meaning
                    self.kept += [Kept(value, str(reason))] * isinstance(value, ast.Call)
                scope.names[name] = meaning
            case _ if not is_inert(statement):
                scope.names.update(dict.fromkeys(names_bound(statement)))

    def _stated_type(self, node: ast.expr, scope: Scope) -> Any:
        match node:
            case ast.Subscript(ast.Name(whole), ast.Constant(value=int() as n)):
                parts = scope.names.get(whole)
                return parts[n] if isinstance(parts, tuple) and n < len(parts) else None
            case ast.Call(args=given, keywords=named):
                stated = [k.value for k in named if k.arg in _TYPE_KEYWORDS]
                place = {"match_cast": 1, "call_tir": 2, "call_dps_packed": 2}
                stated += given[place.get(scope.member(node), len(given)) :]
                if stated or scope.member(node):
                    return scope.type_of(stated[0]) if stated else None
                return self._returns.get(dotted(node).partition(".")[2])
        return None
