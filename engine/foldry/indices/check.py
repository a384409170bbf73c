"""Whether two terms agree, tried on many points at once with unbounded integers."""

import itertools
import math
import random
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foldry.algebra.tree import DIVISIONS, Op, Operator, Term

Bounds = Mapping[str, tuple[int | None, int | None]]
Column = NDArray[Any]
"""One Python integer for each point."""
Mask = NDArray[np.bool_] | np.bool_

POINTS = 256
_CORNER_BITS = 6
_REACHES = (2, 8, 40, 1000, 10**6, 2**70)


def _truncdiv(a: Column, b: Column) -> Column:
    return np.where((a < 0) == (b < 0), a // b, -(-a // b))


_COLUMNWISE: dict[Operator, Callable[..., Column]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "neg": np.negative,
    "floordiv": np.floor_divide,
    "floormod": np.remainder,
    "truncdiv": _truncdiv,
    "truncmod": lambda a, b: a - _truncdiv(a, b) * b,
    "min": np.minimum,
    "max": np.maximum,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "not": lambda a: a == 0,
    "and": lambda a, b: (a != 0) & (b != 0),
    "or": lambda a, b: (a != 0) | (b != 0),
    "select": np.where,
}


class Points:
    """Every point within the bounds if there are few, else corners and seeded random ones."""

    def __init__(self, bounds: Bounds) -> None:
        finite = [(a, b) for a, b in bounds.values() if a is not None and b is not None]
        few = math.prod(b - a + 1 for a, b in finite) <= POINTS
        self.exhaustive = few and len(finite) == len(bounds)
        if self.exhaustive:
            grid = list(itertools.product(*(range(a, b + 1) for a, b in finite)))
            self.count, columns = len(grid), list(np.array(grid, object).T)
        else:
            self.count, columns = POINTS, [_draw(n, *b) for n, b in enumerate(bounds.values())]
        self._variables = dict(zip(bounds, columns, strict=True))
        self._known: dict[Term, tuple[Column, Mask]] = {}

    def has_values(self, term: Term) -> bool:
        return bool(self._evaluate(term)[1].any())

    def disagreement(self, original: Term, other: Term) -> str | None:
        """A point where `original` has a value and `other` does not have the same, in words."""
        (expected, wanted), (got, defined) = self._evaluate(original), self._evaluate(other)
        wrong = wanted & (~defined | (got != expected))
        if not wrong.any():
            return None
        n = int(wrong.argmax())
        return ", ".join(f"{name} = {c[n]}" for name, c in self._variables.items()) or "every point"

    def _evaluate(self, term: Term) -> tuple[Column, Mask]:
        """The values, and where there are any: division by zero has none."""
        if isinstance(term, str):
            return self._variables[term], np.True_
        if term not in self._known:
            self._known[term] = (
                self._apply(term)
                if isinstance(term, Op)
                else (np.full(self.count, int(term), object), np.True_)
            )
        return self._known[term]

    def _apply(self, term: Op) -> tuple[Column, Mask]:
        name = term.operator
        columns, masks = map(list, zip(*map(self._evaluate, term.args), strict=True))
        if name == "select":
            columns[0] = columns[0] != 0
            defined = masks[0] & np.where(columns[0], masks[1], masks[2])
        elif name in ("and", "or"):
            defined = masks[0] & (masks[1] | ((columns[0] != 0) == (name == "or")))
        else:
            defined = masks[0] & masks[-1]
        if name in DIVISIONS and not (isinstance(term.args[1], int) and term.args[1]):
            defined = defined & (columns[1] != 0)
            columns[1] = np.where(columns[1] != 0, columns[1], 1)
        return _COLUMNWISE[name](*columns).astype(object, copy=False), defined


@lru_cache(maxsize=4096)
def _draw(position: int, low: int | None, high: int | None) -> Column:
    """The values of one variable. The first points are the corners of the first variables."""
    rng, values = random.Random(position), []
    for n in range(POINTS):
        reach = rng.choice(_REACHES)
        least = min(high or 0, 0) - reach if low is None else low
        most = max(least, 0) + reach if high is None else high
        if n < 1 << _CORNER_BITS:
            upper = n >> position & 1 if position < _CORNER_BITS else rng.getrandbits(1)
            values.append(most if upper else least)
        elif rng.random() < 0.25:
            near = rng.choice((least, most, 0)) + rng.randint(-2, 2)
            values.append(min(max(near, least), most))
        else:
            values.append(rng.randint(least, most))
    return np.array(values, object)
