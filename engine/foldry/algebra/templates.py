"""Reads the rules' templates, and matches them against terms."""

import ast
from collections.abc import Iterator
from functools import cache, reduce
from typing import NamedTuple, cast

from foldry.algebra.rules import RULES
from foldry.algebra.tree import Op, Operator, Term, op

_SYNTAX: dict[type[ast.AST], Operator] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "floordiv", ast.Mod: "floormod",
    ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne",
    ast.And: "and", ast.Or: "or", ast.Not: "not", ast.USub: "neg",
}  # fmt: skip
# What each operator becomes when its operands change places.
_MIRRORED: dict[Operator, Operator] = {
    "add": "add", "mul": "mul", "min": "min", "max": "max", "and": "and", "or": "or",
    "eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le",
}  # fmt: skip

Bindings = dict[str, Term]


class Rule(NamedTuple):
    pattern: Term
    replacement: Term
    guard: Term


def rule(line: str) -> Rule:
    pattern, _, rest = line.partition(" -> ")
    replacement, _, guard = rest.partition(" if ")
    return Rule(template(pattern), template(replacement), template(guard or "True"))


def template(text: str) -> Term:
    """A term from our own source code, in Python's syntax."""
    return _term(ast.parse(text, mode="eval").body)


def rewrites(term: Op) -> Iterator[tuple[Term, Term]]:
    """Each replacement for the term, with the condition on which it holds."""
    for pattern, replacement, guard in _rules_for(term.operator):
        for bindings in _matches(pattern, term, {}):
            yield _filled(replacement, bindings), _filled(guard, bindings)


@cache
def _rules_for(operator: Operator) -> list[Rule]:
    heads = (operator, _MIRRORED.get(operator))
    return [r for r in _all_rules() if isinstance(r.pattern, Op) and r.pattern.operator in heads]


@cache
def _all_rules() -> list[Rule]:
    return [rule(line) for line in RULES.splitlines() if line]


def _matches(pattern: Term, term: Term, bindings: Bindings) -> list[Bindings]:
    if isinstance(pattern, str):
        return [bindings | {pattern: term}] if bindings.get(pattern, term) == term else []
    if not isinstance(pattern, Op) or not isinstance(term, Op):
        return [bindings] if pattern == term else []
    found = []
    for operator, args in (
        (term.operator, term.args),
        (_MIRRORED.get(term.operator), term.args[::-1]),
    ):
        if operator == pattern.operator:
            partial = [bindings]
            for part, arg in zip(pattern.args, args, strict=True):
                partial = [more for known in partial for more in _matches(part, arg, known)]
            found += partial
    return found


def _filled(term: Term, bindings: Bindings) -> Term:
    if isinstance(term, Op):
        return op(term.operator, *(_filled(arg, bindings) for arg in term.args))
    return bindings[term] if isinstance(term, str) else term


def _term(node: ast.expr) -> Term:
    match node:
        case ast.Constant(int(value)) | ast.Name(value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int(value))):
            return -value
        case ast.UnaryOp(sign, operand):
            return op(_SYNTAX[type(sign)], _term(operand))
        case ast.BinOp(left, symbol, right) | ast.Compare(left, [symbol], [right]):
            return op(_SYNTAX[type(symbol)], _term(left), _term(right))
        case ast.BoolOp(connective, operands):
            return reduce(lambda a, b: op(_SYNTAX[type(connective)], a, b), map(_term, operands))
        case ast.Call(ast.Name(name), args):
            return op(cast(Operator, name), *map(_term, args))
    raise SyntaxError(ast.unparse(node))
