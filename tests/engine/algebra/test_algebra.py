"""Simplified expressions against plain integer arithmetic, at every point of a small grid."""

import operator
import random
from itertools import product

import pytest

from foldry.algebra import (
    at_most,
    bounds,
    exact_quotient,
    floordiv,
    floormod,
    maximum,
    minimum,
    substitute,
    symbol,
)

A, B, C = symbol("a", 0, 9), symbol("b", -4, 3), symbol("c", 1)
GRID = list(product(range(10), range(-4, 4), [1, 2, 7]))
FUNCTIONS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (floordiv, operator.floordiv),
    (floordiv, operator.floordiv),
    (floormod, operator.mod),
    (minimum, min),
    (maximum, max),
]


def expression(rng, depth):
    """A simplified expression, and what its unsimplified form gives at each point."""
    if not depth or rng.random() < 0.15:
        if rng.random() < 0.4:
            number = rng.choice([-3, -1, 1, 2, 3, 4, 6])
            return number, [number] * len(GRID)
        index = rng.randrange(3)
        return (A, B, C)[index], [point[index] for point in GRID]
    symbolic, plain = rng.choice(FUNCTIONS)
    (left, lefts), (right, rights) = expression(rng, depth - 1), expression(rng, depth - 1)
    if symbolic in (floordiv, floormod) and 0 in rights:
        return left, lefts
    return symbolic(left, right), list(map(plain, lefts, rights))


@pytest.mark.parametrize("seed", range(10))
def test_simplifying_and_proving_are_sound(seed):
    rng = random.Random(seed)
    for _ in range(40):
        (value, numbers), (other, others) = expression(rng, 3), expression(rng, 2)
        low, high = bounds(value)
        assert low <= min(numbers) <= max(numbers) <= high, value
        for point, number in rng.sample(list(zip(GRID, numbers, strict=True)), 12):
            known = dict(zip((A.atom, B.atom, C.atom), point, strict=True))
            assert substitute(value, known) == number, value
        assert not at_most(value, other) or all(map(operator.le, numbers, others)), (value, other)
        assert not at_most(min(numbers) + 1, value), value
        assert not at_most(value, max(numbers) - 1), value


@pytest.mark.parametrize(
    ("written", "simple"),
    [
        ((A + 1) * (A - 1) - A * A, -1),
        (floordiv(12 * A * C, 4 * C), 3 * A),
        (floordiv(floordiv(C, 2), 3), floordiv(C, 6)),
        (floordiv(A, 10), 0),
        (floormod(4 * C + 1, 2), 1),
        (minimum(floordiv(C, 2), C), floordiv(C, 2)),
        (maximum(minimum(A, C), C), C),
        (minimum(A, C), minimum(C, A)),
    ],
)
def test_equal_expressions_have_one_form(written, simple):
    assert written == simple


def test_only_an_exact_quotient_is_given():
    assert exact_quotient(A * A - C * C, A + C) == A - C
    assert exact_quotient(A * C + 1, C) is None
    assert exact_quotient(A, 0) is None
