"""Sample values of the variables. One counterexample is far cheaper than a failed proof."""

import math
import random

from foldry.algebra.conditions import Choice, Compare, Condition
from foldry.algebra.polynomial import Atom, Call, Int, Var, terms
from foldry.algebra.tree import STRICT

POINTS = 32
_random = random.Random(0)
_SCALE = 2**32
# Conditions are most often broken near the ends of a range.
_FRACTIONS = [int(_random.betavariate(0.5, 0.5) * (_SCALE - 1)) for _ in range(997)]


class Point:
    """The same values on every run: the lowest, the highest, then scattered ones."""

    def __init__(self, number: int) -> None:
        self._number = number
        self._known: dict[str, int] = {}

    def value(self, value: Int) -> int:
        total = 0
        for monomial, product in terms(value).items():
            for atom in monomial:
                if atom.text not in self._known:
                    self._known[atom.text] = self._atom(atom)
                product *= self._known[atom.text]
            total += product
        return total

    def satisfies(self, condition: Condition) -> bool:
        if isinstance(condition, bool):
            return condition
        if isinstance(condition, Compare):
            return bool(STRICT[condition.relation](self.value(condition.value), 0))
        return (all if condition.connective == "and" else any)(map(self.satisfies, condition.parts))

    def _atom(self, atom: Atom) -> int:
        if isinstance(atom, Choice):
            return self.value(atom.then if self.satisfies(atom.condition) else atom.otherwise)
        if isinstance(atom, Call):
            left, right = self.value(atom.left), self.value(atom.right)
            return STRICT[atom.function](left, right) if right or "div" not in atom.function else 0
        assert isinstance(atom, Var)
        reach = (40, 300, 2, 6, 15)[self._number % 5]
        low = int(atom.low if atom.low > -math.inf else min(atom.high, 0) - reach)
        high = int(atom.high if atom.high < math.inf else max(low, 0) + reach)
        fraction = _FRACTIONS[(self._number * 41 + len(self._known)) % len(_FRACTIONS)]
        scattered = low + (high - low + 1) * fraction // _SCALE
        return (low, high, scattered)[min(self._number, 2)]
