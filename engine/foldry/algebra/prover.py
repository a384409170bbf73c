"""Shows that conditions contradict each other, by case splits and Fourier-Motzkin elimination.

Each monomial is an unknown, tied to the others by the definitions of its atoms. A contradiction
that is found is real; not every one is found.
"""

import math
from collections.abc import Callable, Iterable

from foldry.algebra.bounds import Interval
from foldry.algebra.conditions import (
    Choice,
    Compare,
    Condition,
    Junction,
    at_least,
    both,
    either,
    equal,
    negation,
)
from foldry.algebra.polynomial import Atom, Call, Expr, Int, Monomial, of_atom

_MOST_CASES = 120
_MOST_ROWS = 120

# Coefficients by the number of their unknown, and a constant: a sum that is not negative.
_Row = tuple[dict[int, int], int]


class Refutation:
    """One attempt, with a limit on the number of cases."""

    def __init__(self, bounds: Callable[[Int], Interval], spend: Callable[[int], None]) -> None:
        self._bounds, self._spend = bounds, spend
        self._unknowns: dict[Monomial, int] = {}
        self._cases_left = _MOST_CASES

    def succeeds(
        self,
        conditions: Iterable[Condition],
        rows: Iterable[_Row] = (),
        splits: Iterable[tuple[Condition, ...]] = (),
        defined: Iterable[Monomial] = ((),),
    ) -> bool:
        waiting, rows, splits, defined = list(conditions), list(rows), list(splits), set(defined)
        for condition in waiting:
            match condition:
                case False:
                    return True
                case Junction("and", parts):
                    waiting += parts
                case Junction("or", parts):
                    splits.append(parts)
                case Compare(relation, value):
                    for monomial in [m for m in value.terms if m not in defined]:
                        defined.add(monomial)
                        waiting += self._meaning(monomial)
                    if relation == "ne":
                        splits.append((at_least(value, 1), at_least(-1, value)))
                    else:
                        rows += [self._row(value, s) for s in (1, -1)[: 1 + (relation == "eq")]]
        self._cases_left -= 1
        self._spend(len(rows))
        if _infeasible(rows):
            return True
        if not splits or self._cases_left <= 0:
            return False
        return all(self.succeeds([case], rows, splits[1:], defined) for case in splits[0])

    def _row(self, value: Expr, sign: int) -> _Row:
        numbers = self._unknowns
        row = {numbers.setdefault(m, len(numbers)): sign * c for m, c in value.terms.items() if m}
        return row, sign * value.terms.get((), 0)

    def _meaning(self, monomial: Monomial) -> list[Condition]:
        known = self._margins(Expr({monomial: 1}))
        if len(monomial) > 1:
            first, others = of_atom(monomial[0]), Expr({monomial[1:]: 1})
            known += [a * b for a in self._margins(first) for b in self._margins(others)]
            known += [first * first] if first == others else []
        return [at_least(value, 0) for value in known] + [_definition(atom) for atom in monomial]

    def _margins(self, value: Expr) -> list[Int]:
        """The value's distances from its bounds, which are never negative."""
        low, high = self._bounds(value)
        margins = [value - int(low)] if low > -math.inf else []
        return [*margins, int(high) - value] if high < math.inf else margins


def _definition(atom: Atom) -> Condition:
    value = of_atom(atom)
    if isinstance(atom, Choice):
        return either(
            both(atom.condition, equal(value, atom.then)),
            both(negation(atom.condition), equal(value, atom.otherwise)),
        )
    if not isinstance(atom, Call):
        return True
    a, b = atom.left, atom.right
    if atom.function in ("min", "max"):
        sign = 1 if atom.function == "max" else -1
        beyond = [at_least(sign * (value - side), 0) for side in (a, b)]
        return both(*beyond, either(equal(value, a), equal(value, b)))
    rest = a - value * b
    cases = [equal(b, 0)]
    for sign in (1, -1):
        if atom.function == "floordiv":
            signed = at_least(sign * rest, 0)
        else:
            signed = either(
                both(at_least(a, 0), at_least(rest, 0)), both(at_least(0, a), at_least(0, rest))
            )
        size = sign * b - 1
        cases.append(both(at_least(size, 0), at_least(size, rest), at_least(rest, -size), signed))
    return either(*cases)


def _infeasible(rows: list[_Row]) -> bool:
    while rows:
        tightest: dict[frozenset[tuple[int, int]], _Row] = {}
        for row, constant in rows:
            if not row and constant < 0:
                return True
            if (common := math.gcd(*row.values())) > 1:
                row, constant = {u: c // common for u, c in row.items()}, constant // common
            key = frozenset(row.items())
            if row and (key not in tightest or constant < tightest[key][1]):
                tightest[key] = row, constant
        if not 0 < len(tightest) <= _MOST_ROWS:
            break
        rows = _eliminate_one(list(tightest.values()))
    return False


def _eliminate_one(rows: list[_Row]) -> list[_Row]:
    sides: dict[int, tuple[list[_Row], list[_Row]]] = {}
    for row in rows:
        for unknown, coefficient in row[0].items():
            sides.setdefault(unknown, ([], []))[coefficient < 0].append(row)

    def cost(unknown: int) -> tuple[bool, int]:
        # Nothing is lost over the integers if one side has only unit coefficients.
        lower, upper = sides[unknown]
        lossy = all(any(abs(row[unknown]) > 1 for row, _ in side) for side in (lower, upper))
        return lossy, len(lower) * len(upper)

    chosen = min(sides, key=cost)
    kept = [row for row in rows if chosen not in row[0]]
    for lower, low in sides[chosen][0]:
        for upper, high in sides[chosen][1]:
            a, b = -upper[chosen], lower[chosen]
            sums = {u: a * lower.get(u, 0) + b * upper.get(u, 0) for u in lower | upper}
            kept.append(({u: c for u, c in sums.items() if c}, a * low + b * high))
    return kept
