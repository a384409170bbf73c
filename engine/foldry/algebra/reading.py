"""From a written term to its canonical form."""

import math
from collections.abc import Iterator
from typing import Literal

from foldry.algebra.conditions import (
    Choice,
    Compare,
    Condition,
    Junction,
    at_least,
    both,
    equal,
    joined,
    negation,
    unknowns,
)
from foldry.algebra.division import floor_quotient, only_quotient, truncated_quotient
from foldry.algebra.polynomial import (
    Call,
    Expr,
    Int,
    coefficients,
    lone_calls,
    of_atom,
    offset,
    polynomial,
    scaled_down,
    symbol,
    terms,
)
from foldry.algebra.scope import Exhausted, Piece, Scope
from foldry.algebra.tree import COMPARISONS, Op, Operator, Term, is_condition

_CHARACTERS_PER_STEP = 64


def number(scope: Scope, term: Term) -> Int:
    if isinstance(term, int):
        return int(term)
    if term not in scope.numbers:
        value = _number(scope, term)
        if isinstance(value, Expr):
            length = sum(len(atom.text) for monomial in value.terms for atom in monomial)
            scope.budget.spend(1 + length // _CHARACTERS_PER_STEP)
        scope.numbers[term] = value
    return scope.numbers[term]


def condition(scope: Scope, term: Term) -> Condition:
    if isinstance(term, int):
        return bool(term)
    if term not in scope.conditions:
        scope.budget.spend(1)
        scope.conditions[term] = _condition(scope, term)
    return scope.conditions[term]


def arguments(scope: Scope, term: Op) -> Iterator[tuple[Scope, Term]]:
    """Each argument, with what is known wherever it is evaluated."""
    if term.operator not in ("select", "and", "or"):
        yield from ((scope, arg) for arg in term.args)
        return
    yield scope, term.args[0]
    first = condition(scope, term.args[0])
    facts = [negation(first)] if term.operator == "or" else [first, negation(first)]
    yield from zip(map(scope.given, facts), term.args[1:], strict=False)


def _number(scope: Scope, term: str | Op) -> Int:
    if isinstance(term, str):
        return _pinned(scope, scope.variables.get(term) or symbol(term))
    if term.operator == "select":
        return _select(scope, term)
    if is_condition(term):
        return _choice(scope, condition(scope, term), 1, 0)
    if term.operator == "neg":
        return -number(scope, term.args[0])
    a, b = number(scope, term.args[0]), number(scope, term.args[1])
    if term.operator in ("add", "sub"):
        return a + b if term.operator == "add" else a - b
    if term.operator == "mul" and (isinstance(a, int) or isinstance(b, int)):
        return a * b
    value = apply(scope, term.operator, a, b)
    scope.pieces[Piece(value, term.operator, (a, b))] = None
    return value


def apply(scope: Scope, operator: Operator, a: Int, b: Int) -> Int:
    """A product, quotient, remainder, minimum or maximum."""
    scope.budget.spend(len(terms(a)) * len(terms(b)))
    if operator == "mul":
        return a * b
    if operator == "min" or operator == "max":
        for small, large in ((a, b), (b, a)):
            if scope.at_most(small, large):
                return small if operator == "min" else large
        common = math.gcd(*terms(a).values(), *terms(b).values())
        sides = sorted((a, b), key=lambda side: (isinstance(side, int), str(side)))
        return common * of_atom(Call(operator, *(scaled_down(side, common) for side in sides)))
    if b == 0:
        raise Exhausted  # There is no value to give a form to.
    divide = floor_quotient if operator in ("floordiv", "floormod") else truncated_quotient
    quotient = divide(scope, a, b)
    return quotient if operator in ("floordiv", "truncdiv") else _pinned(scope, a - quotient * b)


def _pinned(scope: Scope, value: Int) -> Int:
    """The value, as a number if it can have only one."""
    if isinstance(value, Expr) and (scope.parent or value.atom):
        low, high = scope.bounds(value)
        return int(low) if low == high else value
    return value


def _select(scope: Scope, term: Op) -> Int:
    test = condition(scope, term.args[0])
    if isinstance(test, bool):
        return number(scope, term.args[1 if test else 2])
    _, then, otherwise = arguments(scope, term)
    return _choice(scope, test, number(*then), number(*otherwise))


def _choice(scope: Scope, test: Condition, then: Int, otherwise: Int) -> Int:
    if isinstance(test, bool):
        return then if test else otherwise
    if isinstance(test, Compare) and test.relation == "ne":
        test, then, otherwise = negation(test), otherwise, then
    same = equal(then, otherwise)
    if scope.given(test).proves(same):
        return otherwise
    if scope.given(negation(test)).proves(same):
        return then
    return of_atom(Choice(test, then, otherwise))


def _condition(scope: Scope, term: str | Op) -> Condition:
    match term:
        case Op("not", (operand,)):
            return negation(condition(scope, operand))
        case Op("and" | "or" as connective, (first, _)):
            if (left := condition(scope, first)) is (connective == "or"):
                return left
            _, second = arguments(scope, term)
            return _junction(scope, connective, [left, condition(*second)])
        case Op("select", (first, *branches)):
            if isinstance(test := condition(scope, first), bool):
                return condition(scope, branches[0 if test else 1])
            then, otherwise = [condition(*branch) for branch in arguments(scope, term)][1:]
            cases = [both(test, then), both(negation(test), otherwise)]
            return _decided(scope, _junction(scope, "or", cases))
        case Op(relation, (left_side, right_side)) if relation in COMPARISONS:
            return _comparison(scope, relation, number(scope, left_side), number(scope, right_side))
    return _comparison(scope, "ne", number(scope, term), 0)


def _comparison(scope: Scope, relation: Operator, a: Int, b: Int) -> Condition:
    if relation in ("eq", "ne"):
        same = _decided(scope, _unshifted(scope, equal(a, b)))
        return same if relation == "eq" else negation(same)
    large, small = (a, b) if relation in ("gt", "ge") else (b, a)
    return _decided(scope, _undivided(scope, at_least(large - small, int(relation[1] == "t"))))


def _undivided(scope: Scope, test: Condition) -> Condition:
    """The inequality without a lone quotient, and without summands too small to tip it."""
    if not isinstance(test, Compare):
        return test
    for call, sign in lone_calls(test.value, "floordiv"):
        rest = test.value - sign * of_atom(call)
        merges = isinstance(rest, int) or (
            isinstance(call.right, int) and rest.terms.keys() <= {(), *terms(call.left)}
        )
        if merges and abs(sign) == 1 and scope.at_most(1, call.right):
            slack = call.right - 1 if sign < 0 else 0
            return _undivided(scope, at_least(sign * call.left + rest * call.right + slack, 0))
    for step in sorted({abs(c) for c in coefficients(test.value)} - {1}, reverse=True):
        coarse = polynomial((m, c // step) for m, c in test.value.terms.items() if not c % step)
        if (small := only_quotient(scope, test.value - coarse * step, step)) is not None:
            return _undivided(scope, at_least(coarse + small, 0))
    return test


def _unshifted(scope: Scope, test: Condition) -> Condition:
    """`(x + a) % d == b` as `x % d == (b - a) % d`."""
    if not isinstance(test, Compare):
        return test
    for call, factor in lone_calls(test.value, "floordiv"):
        if isinstance(divisor := call.right, int) and abs(factor) == divisor:
            wanted = test.value * (factor // divisor) + call.left - divisor * of_atom(call)
            if isinstance(wanted, int) and 0 <= wanted < divisor:
                shift = offset(call.left)
                remainder = apply(scope, "floormod", call.left - shift, divisor)
                return equal(remainder, (wanted - shift) % divisor)
    return test


def _decided(scope: Scope, test: Condition) -> Condition:
    return True if scope.proves(test) else False if scope.proves(negation(test)) else test


def _junction(scope: Scope, connective: Literal["and", "or"], parts: list[Condition]) -> Condition:
    whole = joined(connective, parts)
    if not isinstance(whole, Junction) or whole.connective != connective:
        return whole
    kept = list(whole.parts)
    # The last operand was read with the others as facts, so only it can make one of them needless.
    newest = unknowns(parts[-1])
    for part in (part for part in whole.parts if part != parts[-1] and unknowns(part) & newest):
        others = joined(connective, (other for other in kept if other != part))
        premise, conclusion = (others, part) if connective == "and" else (part, others)
        if scope.proves(joined("or", [negation(premise), conclusion])):
            kept.remove(part)
    if connective == "and":
        return _pinched(kept)
    return negation(_pinched([negation(part) for part in kept]))


def _pinched(parts: list[Condition]) -> Condition:
    """All of the parts, with `x >= y` and `x <= y` as one equation."""
    for index, part in enumerate(parts):
        if isinstance(part, Compare) and part.relation == "ge" and at_least(0, part.value) in parts:
            parts[index] = parts[parts.index(at_least(0, part.value))] = equal(part.value, 0)
    return both(*parts)
