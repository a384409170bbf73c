"""Division, minimum and maximum, simplified as they are built.

An identity holds wherever no divisor is zero.
"""

import math
from collections.abc import Callable, Mapping

from foldry.algebra.bounds import at_most, bounds
from foldry.algebra.polynomial import (
    Atom,
    Call,
    Expr,
    Int,
    coefficients,
    of_atom,
    polynomial,
    scaled_down,
    terms,
)


def minimum(a: Int, b: Int) -> Int:
    if isinstance(a, int) and isinstance(b, int):
        return min(a, b)
    if at_most(a, b):
        return a
    return b if at_most(b, a) else of_atom(Call("min", *sorted((a, b), key=str)))


def maximum(a: Int, b: Int) -> Int:
    if isinstance(a, int) and isinstance(b, int):
        return max(a, b)
    if at_most(a, b):
        return b
    return a if at_most(b, a) else of_atom(Call("max", *sorted((a, b), key=str)))


def exact_quotient(value: Int, divisor: Int) -> Int | None:
    """The polynomial that gives `value` when multiplied by `divisor`, if there is one."""
    if divisor == 0:
        return None
    quotient, rest = long_division(value, divisor)
    return quotient if rest == 0 else None


def long_division(value: Int, divisor: Int) -> tuple[Int, Int]:
    """Quotient and rest, dividing for as long as the leading terms allow it."""
    lead, lead_coefficient = _leading_term(divisor)
    quotient: Int = 0
    while value != 0:
        monomial, coefficient = _leading_term(value)
        factors = list(monomial)
        for atom in lead:
            if atom not in factors:
                return quotient, value
            factors.remove(atom)
        if coefficient % lead_coefficient:
            return quotient, value
        step = polynomial([(tuple(factors), coefficient // lead_coefficient)])
        quotient, value = quotient + step, value - step * divisor
    return quotient, 0


def floordiv(value: Int, divisor: Int) -> Int:
    if isinstance(divisor, int):
        if isinstance(value, int):
            return value // divisor
        return _by_constant(value, divisor) if divisor > 0 else floordiv(-value, -divisor)
    exact = exact_quotient(value, divisor)
    return of_atom(Call("floordiv", value, divisor)) if exact is None else exact


def floormod(value: Int, divisor: Int) -> Int:
    return value - floordiv(value, divisor) * divisor


def substitute(value: Int, known: Mapping[Atom, Int]) -> Int:
    """The expression with some variables replaced, simplified again."""

    def factor(atom: Atom) -> Int:
        if isinstance(atom, Call):
            left, right = substitute(atom.left, known), substitute(atom.right, known)
            return _FUNCTIONS[atom.function](left, right)
        return known[atom] if atom in known else of_atom(atom)

    total: Int = 0
    for monomial, coefficient in terms(value).items():
        term: Int = coefficient
        for atom in monomial:
            term *= factor(atom)
        total += term
    return total


def _leading_term(value: Int) -> tuple[tuple[Atom, ...], int]:
    return max(terms(value).items(), key=lambda term: (len(term[0]), term[0]))


def _by_constant(value: Expr, divisor: int) -> Int:
    whole = polynomial(
        (m, c // divisor) for m, c in value.terms.items() if not m or not c % divisor
    )
    rest = value - whole * divisor
    low, high = bounds(rest)
    if -math.inf < low and high < math.inf and low // divisor == high // divisor:
        return whole + int(low // divisor)
    common = math.gcd(divisor, *coefficients(rest))
    rest = scaled_down(rest, common)
    divisor //= common
    for monomial, coefficient in terms(rest).items():
        match monomial:
            case (Call(function="floordiv", right=int(inner)) as call,) if coefficient == 1:
                # (x // a + y) // b == (x + a * y) // (a * b)
                return whole + floordiv(call.left + inner * (rest - of_atom(call)), inner * divisor)
    return whole + of_atom(Call("floordiv", rest, divisor))


_FUNCTIONS: dict[str, Callable[[Int, Int], Int]] = {
    "floordiv": floordiv,
    "min": minimum,
    "max": maximum,
}
