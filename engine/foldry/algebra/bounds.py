"""What values an expression can take."""

import math
from collections.abc import Callable

from foldry.algebra.polynomial import Atom, Call, Function, Int, Var, polynomial, terms

Interval = tuple[float, float]
_MOST_CASE_SPLITS = 4


def bounds(value: Int) -> Interval:
    """An inclusive interval that holds every value of the expression."""
    return sum_bounds(value, _atom_bounds)


def sum_bounds(value: Int, of_atom: Callable[[Atom], Interval]) -> Interval:
    """The interval of a polynomial whose atoms vary independently."""
    low: float = 0
    high: float = 0
    for monomial, coefficient in terms(value).items():
        term: Interval = (coefficient, coefficient)
        for atom in monomial:
            term = product_bounds(term, of_atom(atom))
        low, high = low + term[0], high + term[1]
    return low, high


def at_most(small: Int, large: Int) -> bool:
    """Whether `small <= large` can be proved."""
    return _never_negative(large - small, _MOST_CASE_SPLITS)


def _never_negative(value: Int, splits: int) -> bool:
    low, high = bounds(value)
    if low >= 0 or high < 0 or not splits:
        return low >= 0
    for monomial, coefficient in terms(value).items():
        if len(monomial) != 1 or not isinstance(call := monomial[0], Call):
            continue
        rest = value - polynomial([(monomial, coefficient)])
        if call.function != "floordiv":
            cases = (rest + coefficient * side for side in (call.left, call.right))
            # A sum with a maximum in it is at least what either operand would make it.
            enough = any if (call.function == "max") == (coefficient > 0) else all
            return enough(_never_negative(case, splits - 1) for case in cases)
        if isinstance(divisor := call.right, int) and divisor > 0:
            # x - d < d * (x // d) <= x, and a multiple of d above -d is not negative.
            least = call.left - (divisor - 1) if coefficient > 0 else call.left
            return _never_negative(divisor * rest + coefficient * least + divisor - 1, splits - 1)
    return False


def product_bounds(left: Interval, right: Interval) -> Interval:
    corners = [a * b if a and b else 0 for a in left for b in right]
    return min(corners), max(corners)


def _atom_bounds(atom: Atom) -> Interval:
    if isinstance(atom, Var):
        return atom.low, atom.high
    assert isinstance(atom, Call)
    return call_bounds(atom.function, bounds(atom.left), bounds(atom.right))


def call_bounds(function: Function, left: Interval, right: Interval) -> Interval:
    if function in ("min", "max"):
        pick = min if function == "min" else max
        return pick(left[0], right[0]), pick(left[1], right[1])
    if right[0] < 0 or right[1] < 1:
        reach = max(-left[0], left[1])
        return -reach, reach
    corners = [_floor_quotient(a, b) for a in left for b in (max(right[0], 1), right[1])]
    return min(corners), max(corners) + (function == "truncdiv" and left[1] < 0)


def _floor_quotient(numerator: float, divisor: float) -> float:
    if numerator in (-math.inf, math.inf):
        return numerator
    return -(numerator < 0) if divisor == math.inf else numerator // divisor
