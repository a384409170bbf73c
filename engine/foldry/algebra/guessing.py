"""Shorter terms that agree with a term on the sample points. Each still has to be proved."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import permutations

from foldry.algebra.scope import Scope
from foldry.algebra.tree import (
    DIVISIONS,
    STRICT,
    Op,
    Operator,
    Term,
    evaluate,
    is_condition,
    op,
    operator_count,
    replace_argument,
    subterms,
)

_MOST_OPERANDS = 12
_ARITHMETIC: tuple[Operator, ...] = ("add", "sub", "mul", "min", "max")
_ROUNDINGS: tuple[tuple[Operator, Operator], ...] = (
    ("floordiv", "floormod"),
    ("truncdiv", "truncmod"),
)
_RELATIONS: tuple[Operator, ...] = ("lt", "le", "eq", "ne")

_Column = list[int]


def guesses(scope: Scope, term: Op) -> Iterator[Term]:
    """Parts of the term, one operator on two parts, then the term with an operator left out."""
    parts = list(subterms(term))
    names = [part for part in parts if isinstance(part, str)]
    points = [{name: p.value(scope.variables[name]) for name in names} for p in scope.points]
    columns: dict[Term, _Column] = {}
    for part in sorted([0, *parts], key=operator_count):
        with suppress(ZeroDivisionError):
            columns[part] = [evaluate(part, point) for point in points]
    if not points or (target := columns.pop(term, None)) is None:
        return
    scope.budget.spend(10 * len(parts))
    logical = is_condition(term)
    found = [*_alone(columns, target, logical), *_paired(term, columns, target)]
    yield from sorted((t for t in found if operator_count(t) < term.size), key=operator_count)
    for pruned in _prunings(term):
        with suppress(ZeroDivisionError):
            if all(evaluate(pruned, p) == value for p, value in zip(points, target, strict=True)):
                yield pruned


def _alone(columns: dict[Term, _Column], target: _Column, logical: bool) -> Iterator[Term]:
    for part, column in columns.items():
        if is_condition(part) != logical:
            continue
        if logical:
            agreement = {a == b for a, b in zip(column, target, strict=True)}
            if len(agreement) == 1:
                yield part if True in agreement else op("not", part)
        elif len(gaps := {b - a for a, b in zip(column, target, strict=True)}) == 1:
            gap = gaps.pop()
            yield part + gap if isinstance(part, int) else op("add", part, gap) if gap else part


def _paired(term: Op, columns: dict[Term, _Column], target: _Column) -> Iterator[Term]:
    present = {part.operator for part in [term, *columns] if isinstance(part, Op)}
    used = [operator for pair in _ROUNDINGS if present & {*pair} for operator in pair]
    logical = is_condition(term)
    operators: list[Operator] = [*_RELATIONS] if logical else [*_ARITHMETIC, *used]
    operands = [(t, c) for t, c in columns.items() if not is_condition(t)][:_MOST_OPERANDS]
    for (a, left), (b, right) in permutations(operands, 2):
        if operator_count(a) + operator_count(b) + 1 >= term.size:
            continue
        if isinstance(a, int) and isinstance(b, int):
            continue
        for operator in operators:
            if operator in DIVISIONS and 0 in right:
                continue
            compute = STRICT[operator]
            gap = 0 if logical else target[0] - compute(left[0], right[0])
            if compute(left[-1], right[-1]) + gap == target[-1] and all(
                value + gap == wanted
                for value, wanted in zip(map(compute, left, right), target, strict=True)
            ):
                yield op("add", op(operator, a, b), gap) if gap else op(operator, a, b)


def _prunings(term: Term) -> Iterator[Term]:
    if isinstance(term, Op):
        for index, arg in enumerate(term.args):
            if is_condition(arg) == is_condition(term):
                yield arg
            yield from (replace_argument(term, index, pruned) for pruned in _prunings(arg))
