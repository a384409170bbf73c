"""Quotients in canonical form, using all that a scope knows.

A remainder is `x - d * (x // d)`, so the parts of a split index cancel as soon as their
quotients have one form.
"""

import math
from collections import Counter

from foldry.algebra.operations import exact_quotient, long_division
from foldry.algebra.polynomial import (
    Call,
    Expr,
    Int,
    coefficients,
    lone_calls,
    of_atom,
    polynomial,
    scaled_down,
    terms,
)
from foldry.algebra.scope import Scope


def floor_quotient(scope: Scope, value: Int, divisor: Int) -> Int:
    if divisor == 1:
        return value
    if isinstance(value, int) and isinstance(divisor, int):
        return value // divisor
    if (value, divisor) not in scope.quotients:
        scope.budget.spend(len(terms(value)))
        if isinstance(divisor, Expr):
            quotient = _by_symbol(scope, value, divisor)
        elif divisor < 0:
            quotient = floor_quotient(scope, -value, -divisor)
        else:
            quotient = _by_number(scope, value, divisor)
        scope.quotients[value, divisor] = quotient
    return scope.quotients[value, divisor]


def truncated_quotient(scope: Scope, value: Int, divisor: Int) -> Int:
    if (exact := exact_quotient(value, divisor)) is not None:
        return exact
    value, divisor = _lowest_terms(value, divisor)
    if not scope.at_most(0, divisor):
        if scope.at_most(divisor, 0):
            return -truncated_quotient(scope, value, -divisor)
    elif scope.at_most(0, value):
        return floor_quotient(scope, value, divisor)
    elif scope.at_most(value, 0):
        return -floor_quotient(scope, -value, divisor)
    elif scope.at_most(value, divisor - 1) and scope.at_most(1 - divisor, value):
        return 0
    if isinstance(value, Expr):
        if value.terms[max(value.terms)] < 0:
            return -truncated_quotient(scope, -value, divisor)
        if isinstance(inner := value.atom, Call) and inner.function == "truncdiv":
            return truncated_quotient(scope, inner.left, inner.right * divisor)
    return of_atom(Call("truncdiv", value, divisor))


def _coarsened(scope: Scope, value: Int, multiple: int) -> tuple[Int, int] | None:
    """`value // step` and `step`, for a factor of `multiple` that needs no new division."""
    steps = {math.gcd(multiple, coefficient) for coefficient in coefficients(value)}
    steps.add(math.gcd(multiple, *coefficients(value)))
    for step in sorted(steps - {1, multiple}, reverse=True):
        coarse = floor_quotient(scope, value, step)
        if all(not monomial or monomial in terms(value) for monomial in terms(coarse)):
            return coarse, step
    return None


def _by_number(scope: Scope, value: Int, divisor: int) -> Int:
    if (known := only_quotient(scope, value, divisor)) is not None:
        return known
    summands = terms(value).items()
    whole = polynomial((m, c // divisor) for m, c in summands if m and not c % divisor)
    if whole == 0:
        if coarse := _coarsened(scope, value, divisor):
            return floor_quotient(scope, coarse[0], divisor // coarse[1])
        whole = polynomial((m, c // divisor) for m, c in summands if not m or abs(c) > divisor)
    if whole != 0:
        return whole + floor_quotient(scope, value - whole * divisor, divisor)
    return _unnested(scope, value, divisor)


def only_quotient(scope: Scope, value: Int, divisor: int) -> int | None:
    low, high = scope.bounds(value)
    if -math.inf < low and high < math.inf and low // divisor == high // divisor:
        return int(low // divisor)
    return None


def _by_symbol(scope: Scope, value: Int, divisor: Expr) -> Int:
    if len(divisor.terms) == 1:
        whole = sum(exact_quotient(polynomial([t]), divisor) or 0 for t in terms(value).items())
    else:
        whole = _multiples(value, divisor)
    rest = value - whole * divisor
    if rest == 0:
        return whole
    rest, reduced = _lowest_terms(rest, divisor)
    if reduced != divisor:
        return whole + floor_quotient(scope, rest, reduced)
    for sign in (1, -1):
        for quotient in (0, -1, 1):
            remainder = sign * (rest - quotient * divisor)
            if scope.at_most(0, remainder) and scope.at_most(remainder, sign * divisor - 1):
                return whole + quotient
    if scope.at_most(0, divisor):
        return whole + _unnested(scope, rest, divisor)
    return whole + of_atom(Call("floordiv", rest, divisor))


def _multiples(value: Int, divisor: Expr) -> Int:
    """The quotient of a long division that skips what it cannot divide, if that leaves less."""
    whole: Int = 0
    rest = value
    for monomial in sorted(terms(value), key=len, reverse=True):
        part, _ = long_division(polynomial([(monomial, terms(rest).get(monomial, 0))]), divisor)
        if len(terms(smaller := rest - part * divisor)) < len(terms(rest)):
            whole, rest = whole + part, smaller
    return whole


def _unnested(scope: Scope, value: Int, divisor: Int) -> Int:
    """`(x // a + y) // b` is `(x + a * y) // (a * b)` for a positive `b`."""
    for call, coefficient in lone_calls(value, "floordiv"):
        if coefficient == 1:
            numerator = call.left + call.right * (value - of_atom(call))
            return floor_quotient(scope, numerator, call.right * divisor)
    return of_atom(Call("floordiv", value, divisor))


def _lowest_terms(value: Int, divisor: Int) -> tuple[Int, Int]:
    summands = [*terms(value).items(), *terms(divisor).items()]
    number = math.gcd(*(coefficient for _, coefficient in summands))
    shared = Counter(summands[0][0])
    for monomial, _ in summands:
        shared &= Counter(monomial)
    if not shared:
        return scaled_down(value, number), scaled_down(divisor, number)
    factor = polynomial([(tuple(shared.elements()), number)])
    return long_division(value, factor)[0], long_division(divisor, factor)[0]
