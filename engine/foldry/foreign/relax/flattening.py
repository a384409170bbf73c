"""A whole function as one graph, which is what an ONNX model needs."""

import ast
from collections.abc import Sequence
from typing import Any

import onnx_ir as ir

from foldry.algebra import Expr
from foldry.foreign.relax.scope import Scope
from foldry.foreign.relax.source import Source
from foldry.foreign.relax.splitting import (
    RETURN,
    Part,
    binding,
    enter,
    local_names,
    meaning_of,
    names_in,
)
from foldry.foreign.relax.stretch import Evaluate, Stretch
from foldry.foreign.relax.terms import Tensor, UnfollowedError, need
from foldry.formats.tvmscript.syntax import ScriptError, dotted, is_inert
from foldry.graph.facts import shape

_MOST_DEPTH = 16
_MOST_STATEMENTS = 200_000


def flattened(source: Source, name: str) -> Part:
    """Raises `ScriptError` at the first statement that ONNX cannot express."""
    function, outer = source.functions[name]
    whole = _Whole(enter(function, outer), source)
    for parameter in function.args.args:
        try:
            whole.input(parameter.arg, whole.scope.names[parameter.arg])
        except UnfollowedError:
            raise _cannot(parameter, f"`{parameter.arg}` is not a tensor of known rank") from None
    return Part(function, whole, {RETURN: whole.follow(function)})


def _cannot(node: ast.AST, reason: str) -> ScriptError:
    complaint = f"this cannot become ONNX: {reason}. Ask for TVMScript instead"
    return ScriptError(node, complaint, "cannot-comply")


class _Whole(Stretch):
    def __init__(self, scope: Scope, source: Source) -> None:
        super().__init__(scope)
        self._source, self._depth = source, 0

    def follow(self, function: ast.FunctionDef) -> Any:
        self._block(function.body)
        if RETURN not in self.bound:
            raise _cannot(function, "it returns no tensor")
        return self.bound[RETURN]

    def _block(self, body: Sequence[ast.stmt]) -> None:
        for statement in body:
            self.statements.append(statement)
            match statement:
                case ast.With([item]) if self.scope.member(item.context_expr) == "dataflow":
                    self._dataflow(statement)
                case ast.Expr(value) if self.scope.member(value) in ("output", "func_attr"):
                    pass
                case _ if bound := binding(statement):
                    self._binding(*bound)
                case _ if not is_inert(statement):
                    raise _cannot(statement, "it branches or has an effect")

    def _dataflow(self, block: ast.With) -> None:
        own = local_names(block, self.scope)
        meanings = {name: self.scope.names[name] for name in own if name in self.scope.names}
        values = {name: self.bound[name] for name in own if name in self.bound}
        self._block(block.body)
        for name in meanings:
            self.bound.pop(name, None)
        self.scope.names.update(meanings)
        self.bound.update(values)

    def _binding(self, name: str, node: ast.expr) -> None:
        types = {n: self.type_of(self.bound[n]) for n in names_in(node) if n in self.bound}
        self.scope.names.update(types)
        meaning = meaning_of(node, name, self.scope)
        try:
            if dotted(node) != self._source.module:
                self.bind(name, node)
        except UnfollowedError as error:
            if meaning is None:
                raise _cannot(node, str(error)) from None
            self.scope.names[name] = meaning
            self.bound.pop(name, None)

    def _call(self, node: ast.Call, of: Evaluate) -> Any:
        callee = dotted(node).rpartition(".")[2]
        match self.scope.member(node):
            case "nn.dropout":  # TVM builds it as doing nothing.
                x = of(node.args[0])
                return x, self._apply("ones_like", [x], {})
            case "match_cast":
                return self._matched(of(node.args[0]), self.scope.type_of(node.args[1]))
            case "" if callee in self._source.functions:
                return self._inline(callee, [self._tensors(of(part)) for part in node.args])
        return super()._call(node, of)

    def _matched(self, x: Any, type: Any) -> Any:
        """Let the sizes that a type names stand for those that the value has."""
        if isinstance(x, ir.Value) and isinstance(type, Tensor):
            for named, size in zip(type.dims, shape(x), strict=True):
                if isinstance(named, Expr) and self.scope.names.get(str(named)) == named:
                    self.scope.names[str(named)] = size
        return x

    def _inline(self, name: str, given: list[Any]) -> Any:
        small = self._depth < _MOST_DEPTH and len(self.statements) < _MOST_STATEMENTS
        need(small, "its calls are nested too deeply")
        (function, outer), saved = self._source.functions[name], (self.scope, self.bound)
        self.scope, self.bound = enter(function, outer), {}
        for parameter, term in zip(function.args.args, given, strict=True):
            self.bound[parameter.arg] = self._matched(term, self.scope.names[parameter.arg])
        self._depth += 1
        result = self.follow(function)
        self._depth -= 1
        self.scope, self.bound = saved
        return result
