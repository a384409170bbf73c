"""The canonical form of conditions: comparisons with zero, joined by `and` and `or`."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias

from foldry.algebra.polynomial import (
    Atom,
    Call,
    Expr,
    Int,
    coefficients,
    of_atom,
    offset,
    scaled_down,
    terms,
)


class Compare(NamedTuple):
    """`value >= 0`, `value == 0` or `value != 0`."""

    relation: Literal["ge", "eq", "ne"]
    value: Expr


class Junction(NamedTuple):
    """Its parts keep their order, since one may guard a division in the next."""

    connective: Literal["and", "or"]
    parts: tuple[Condition, ...]


Condition: TypeAlias = bool | Compare | Junction


class Choice(Atom):
    """A `select` that does not simplify."""

    __slots__ = ("condition", "otherwise", "then")

    def __init__(self, condition: Condition, then: Int, otherwise: Int) -> None:
        self.condition, self.then, self.otherwise = condition, then, otherwise
        self.text = f"select({condition}, {then}, {otherwise})"


def at_least(large: Int, small: Int) -> Condition:
    value = large - small
    if isinstance(value, int):
        return value >= 0
    common = math.gcd(*coefficients(value))
    return Compare("ge", value) if common == 1 else at_least(scaled_down(value, common), 0)


def equal(left: Int, right: Int) -> Condition:
    value = left - right
    if isinstance(value, int):
        return value == 0
    common = math.gcd(*coefficients(value))
    if offset(value) % common:
        return False
    sign = 1 if value.terms[max(value.terms)] > 0 else -1
    reduced = scaled_down(value, sign * common)
    assert isinstance(reduced, Expr)
    return Compare("eq", reduced)


def nonzero(value: Int) -> Condition:
    if isinstance(value, Expr) and len(value.terms) == 1:
        return both(*(Compare("ne", of_atom(atom)) for atom in next(iter(value.terms))))
    return negation(equal(value, 0))


def negation(condition: Condition) -> Condition:
    match condition:
        case Compare("ge", value):
            return at_least(-1, value)
        case Compare(relation, value):
            return Compare("ne" if relation == "eq" else "eq", value)
        case Junction(connective, parts):
            return Junction("or" if connective == "and" else "and", tuple(map(negation, parts)))
    return not condition


def joined(connective: Literal["and", "or"], conditions: Iterable[Condition]) -> Condition:
    neutral = connective == "and"
    parts: list[Condition] = []
    for condition in conditions:
        if isinstance(condition, Junction) and condition.connective == connective:
            parts += condition.parts
        elif not isinstance(condition, bool):
            parts.append(condition)
        elif condition != neutral:
            return condition
    distinct = tuple(dict.fromkeys(parts))
    return Junction(connective, distinct) if distinct[1:] else distinct[0] if distinct else neutral


def both(*conditions: Condition) -> Condition:
    return joined("and", conditions)


def either(*conditions: Condition) -> Condition:
    return joined("or", conditions)


def unknowns(subject: Condition | Int) -> set[str]:
    """The variables on which a condition or a value depends."""
    if isinstance(subject, Junction):
        return set().union(*map(unknowns, subject.parts))
    found: set[str] = set()
    for monomial in terms(subject.value if isinstance(subject, Compare) else subject):
        for atom in monomial:
            if isinstance(atom, Call):
                found |= unknowns(atom.left) | unknowns(atom.right)
            elif isinstance(atom, Choice):
                found |= unknowns(atom.condition) | unknowns(atom.then) | unknowns(atom.otherwise)
            else:
                found.add(atom.text)
    return found


def conjuncts(condition: Condition) -> tuple[Condition, ...]:
    if isinstance(condition, Junction) and condition.connective == "and":
        return condition.parts
    return (condition,)
