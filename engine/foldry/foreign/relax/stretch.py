"""Consecutive statements that Foldry follows, as one graph."""

import ast
import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from foldry.algebra import Expr, variables
from foldry.foreign.relax.building import Building, declare, forget_facts, is_typed
from foldry.foreign.relax.operators import OPERATORS, WHOLE
from foldry.foreign.relax.operators.table import axes_of
from foldry.foreign.relax.scope import Scope, size_named
from foldry.foreign.relax.terms import (
    Call,
    Stored,
    Tensor,
    UnfollowedError,
    dtype_named,
    need,
    values_in,
    with_values,
)
from foldry.foreign.translation import MISFITS
from foldry.formats.tvmscript.syntax import ScriptError, dotted
from foldry.graph.facts import dtype, shape

_SIGNS = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide"}
_WORDS = re.compile(r"[\w ,.>-]*", re.ASCII)
_OMITTED = "the script was printed without its constants. Print it with show_meta=True"
Evaluate = Callable[[ast.expr], Any]


class Stretch:
    """It reads the types of earlier variables from `scope`, and does not change that."""

    def __init__(self, scope: Scope) -> None:
        self.scope, self.building = scope, Building()
        self.statements: list[ast.stmt] = []
        self.calls: list[Call] = []
        self.inputs: dict[str, tuple[ir.Value, Tensor]] = {}
        """By the text that refers to each."""
        self.bound: dict[str, Any] = {}
        self.stored: dict[str, ir.Value] = {}

    def bind(self, name: str, node: ast.expr) -> None:
        """If this raises `UnfollowedError`, the graph may hold a part of the expression."""
        first = len(self.calls)
        result = self.evaluate(node)
        need(_is_tensors(result), "it is neither a tensor nor a tuple of tensors")
        if isinstance(result, ir.Value) and any(c.result is result for c in self.calls[first:]):
            result.name = self.building.name(name)
        self.bound.pop(name, None)
        self.bound[name] = result

    def evaluate(self, node: ast.expr) -> Any:
        try:
            return self._tensors(self.scope.evaluate(node, self._of_tensors))
        except MISFITS:
            raise UnfollowedError("Foldry does not know it with these arguments") from None

    def model(self, name: str, outputs: Sequence[ir.Value]) -> ir.Model:
        for value in outputs:
            declare(value)
        model = self.building.model(name, [value for value, _ in self.inputs.values()], outputs)
        forget_facts(model)
        return model

    def type_of(self, term: Any) -> Any:
        """Sizes that have no name in the script are left open."""

        def is_named(dim: Any) -> bool:
            return not isinstance(dim, Expr) or all(
                v.text in self.scope.names for v in variables(dim)
            )

        return with_values(
            term, lambda v: Tensor(dtype(v), tuple(d if is_named(d) else None for d in shape(v)))
        )

    def input(self, text: str, type: Any) -> Any:
        if isinstance(type, tuple):
            return tuple(self.input(f"{text}[{n}]", part) for n, part in enumerate(type))
        need(isinstance(type, Tensor), f"`{text}` has no annotation that Foldry follows")
        if text not in self.inputs:
            self.inputs[text] = self.building.input(text, type), type
        return self.inputs[text][0]

    def _of_tensors(self, node: ast.expr, of: Evaluate, *operands: Any) -> Any:
        match node:
            case ast.Name(name) if name in self.bound:
                return self.bound[name]
            case ast.Name(name) if name not in self.scope.names:
                raise ScriptError(node, f"`{name}` is not defined. Define it before this line")
            case ast.Name(name):
                return self.input(name, self.scope.names[name])
            case ast.UnaryOp(ast.USub()):
                return self._apply("negative", operands, {})
            case ast.BinOp(op=op):
                return self._apply(_SIGNS[type(op)], operands, {})
            case ast.Call():
                return self._call(node, of)
        raise UnfollowedError("Foldry does not know this kind of expression")

    def _call(self, node: ast.Call, of: Evaluate) -> Any:
        name = self.scope.member(node)
        need(name in OPERATORS or name == "const", f"Foldry does not know {dotted(node)}")
        given, named = [*map(of, node.args)], {str(k.arg): of(k.value) for k in node.keywords}
        return (
            self._const(dotted(node), *given, **named)
            if name == "const"
            else self._apply(name, given, named)
        )

    def _const(self, function: str, /, value: Any, dtype: str | None = None) -> ir.Value:
        if isinstance(value, Stored):
            return self._stored(Stored(f"{function}({value.text})", value.content))
        if dtype is None:
            dtype = {"i": "int32", "f": "float32", "b": "bool"}[np.array(value).dtype.kind]
        with np.errstate(over="ignore"):
            return self.building.constant(np.array(value, dtype_named(dtype).numpy()))

    def _stored(self, stored: Stored) -> ir.Value:
        if stored.text in self.inputs:
            return self.inputs[stored.text][0]
        need(stored.content is not None, _OMITTED)
        if stored.text not in self.stored:
            dtype_named(stored.content.dtype.name)
            self.stored[stored.text] = self.building.constant(stored.content)
        return self.stored[stored.text]

    def _tensors(self, term: Any) -> Any:
        if isinstance(term, tuple | list):
            return type(term)(map(self._tensors, term))
        need(not isinstance(term, str) or _WORDS.fullmatch(term), "it has unusual text")
        if isinstance(term, Expr):
            for size in variables(term):
                self._reach(size_named(size.text))
        return self._stored(term) if isinstance(term, Stored) else term

    def _reach(self, size: Expr) -> None:
        """A graph reads sizes from tensors, so take in a variable that has this one."""
        if not any(size in type.dims for _, type in self.inputs.values()):
            for name, type in self.scope.names.items():
                if isinstance(type, Tensor) and size in type.dims:
                    self.input(name, type)
                    break

    def _apply(self, name: str, given: Sequence[Any], named: dict[str, Any]) -> Any:
        translate, t = OPERATORS[name], self.building
        need(all(map(_WORDS.fullmatch, named)), "it has unusual text")
        if name in ("nn.batch_norm", "nn.layer_norm"):
            given, named = self._settled(name, given, named)
        made = Call(name, self._tensors((*given,)), {k: self._tensors(v) for k, v in named.items()})
        operands = [*values_in(made)]

        def build(*values: ir.Value) -> Any:
            own = with_values(made, dict(zip(operands, values, strict=True)).__getitem__)
            return translate(t, *own.arguments, **own.keywords)

        if name in WHOLE or _has_channels_last(made):
            result = made.result = t.whole(made, operands, lambda *values: [build(*values)])
        else:
            with t.of(made, operands) as outputs:
                result = build(*operands)
                made.result = with_values(result, lambda v: None if v in operands else v)
                outputs += values_in(made.result)
        need(all(map(is_typed, values_in(result))), "its operands do not fit each other")
        made.dtype = dtype(next(values_in(result)))
        self.calls.append(made)
        return result

    def _settled(
        self, name: str, given: Sequence[Any], named: dict[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """A normalization's arguments. It tells the types of constants that were not printed."""
        _, *parameters = (
            inspect.signature(OPERATORS[name]).bind(None, *given, **named).arguments.items()
        )
        named = dict(parameters)
        data = self._tensors(named["data"])
        axes = axes_of(data, named.get("axes", named.get("axis")))
        if "axis" in named:  # TVM cannot build a negative one for training.
            (named["axis"],) = axes
        type = Tensor(dtype(data), tuple(shape(data)[axis] for axis in axes))
        operands = [named.pop(key) for key, x in parameters if isinstance(x, ir.Value | Stored)]
        return [
            self.input(x.text, type) if isinstance(x, Stored) and x.content is None else x
            for x in operands
        ], named


def _has_channels_last(made: Call) -> bool:
    """The rules would cancel the transpositions around it, and so change the author's layout."""
    return any(
        term in ("NWC", "NHWC", "NDHWC") for term in (*made.arguments, *made.keywords.values())
    )


def _is_tensors(term: object) -> bool:
    if isinstance(term, tuple | list):
        return bool(term) and all(map(_is_tensors, term))
    return isinstance(term, ir.Value)
