"""The simplifier as a whole, against evaluation of what it was given."""

import random
from functools import reduce
from pathlib import Path

import pytest

from foldry.algebra.simplify import simplify
from foldry.algebra.templates import template
from foldry.algebra.tree import DIVISIONS, evaluate, is_condition, op, operator_count, subterms

BOUNDS = dict.fromkeys("xyzw", (None, None))
BOUNDS |= dict.fromkeys("ij", (0, 7)) | dict.fromkeys("nm", (1, None))
BOUNDS |= dict.fromkeys("uv", (0, None))
LINES = Path(__file__).with_name("identities.txt").read_text().splitlines()
ARITHMETIC = ["add", "add", "sub", "mul", "min", "max", *sorted(DIVISIONS)]


def points(bounds, count):
    rng = random.Random(0)
    for _ in range(count):
        reach = rng.choice([1, 3, 9, 100])
        yield {
            name: rng.randint(-reach if low is None else low, reach if high is None else high)
            for name, (low, high) in bounds.items()
        }


POINTS = list(points(BOUNDS, 300))


def assert_same(term, result, at=POINTS):
    assert operator_count(result) <= operator_count(term)
    assert is_condition(result) == is_condition(term)
    for point in at:
        try:
            expected = evaluate(term, point)
        except ZeroDivisionError:
            continue
        assert evaluate(result, point) == expected, (term, result, point)


def random_number(rng, depth):
    if not depth or rng.random() < 0.1:
        return rng.choice([*"xxyyinu", -3, -1, 0, 1, 2, 4, 6])
    if rng.random() < 0.15:
        branches = (random_number(rng, depth - 1) for _ in range(2))
        return op("select", random_condition(rng, depth - 1), *branches)
    operator = rng.choice(ARITHMETIC)
    by_number = operator in {"mul", *DIVISIONS} and rng.random() < 0.7
    right = rng.choice([-2, 2, 3, 4, 8, 12]) if by_number else random_number(rng, depth - 1)
    return op(operator, random_number(rng, depth - 1), right)


def random_condition(rng, depth):
    if depth and rng.random() < 0.4:
        operator, count = rng.choice([("and", 2), ("or", 2), ("not", 1), ("select", 3)])
        return op(operator, *(random_condition(rng, depth - 1) for _ in range(count)))
    relation = rng.choice(["lt", "le", "gt", "ge", "eq", "ne"])
    return op(relation, random_number(rng, depth), random_number(rng, max(depth - 1, 0)))


@pytest.mark.parametrize("line", [line for line in LINES if not line.startswith("#")])
def test_identity_is_found(line):
    written, short = map(template, line.split(" => "))
    result = simplify(written, BOUNDS)
    assert_same(written, result)
    assert operator_count(result) <= operator_count(short), result


@pytest.mark.parametrize("seed", range(10))
def test_random_terms_keep_their_value(seed):
    rng = random.Random(seed)
    for _ in range(30):
        term = random_number(rng, 3) if rng.random() < 0.6 else random_condition(rng, 2)
        assert_same(term, simplify(term, BOUNDS))


@pytest.mark.parametrize("seed", range(20))
def test_an_index_that_is_permuted_and_restored_is_itself(seed):
    rng = random.Random(seed)
    a, b, c = (rng.choice([2, 3, 4, 7, 16]) for _ in range(3))
    there = f"(t % {c} * {a * b} + t // {c * b} * {b} + t // {c} % {b})"
    back = template(f"{there} % {a * b} * {c} + {there} // {a * b}")
    assert simplify(back, {"t": (0, a * b * c - 1)}) == "t"


@pytest.mark.parametrize(
    "text",
    [
        "truncdiv(x * 4 + 1, 2)",  # Rounds up for a negative x, so it is not x * 2.
        "truncmod(x + 4, 4)",  # Adding the divisor may change the sign.
        "x // y // z",  # Merges only for a positive z.
        "x * y < z * y",  # y may be negative or zero.
        "y != 0 and x // y < 3",  # The guard has to stay first.
    ],
)
def test_look_alike_is_left_alone(text):
    assert simplify(template(text), BOUNDS) == template(text)


def test_no_division_is_moved_out_from_behind_its_guard():
    term = template("x < y and x < 100 // (y - x)")
    assert_same(term, simplify(term, BOUNDS))


def test_assumptions_are_used():
    known = [template("0 <= x"), template("x < n")]
    assert simplify(template("(y * n + x) % n"), BOUNDS, assuming=known) == "x"


def test_no_overflow_is_introduced():
    term, bounds = template("x // 2 + 1000 < y // 2 and x < z"), dict.fromkeys("xyz", (0, 100))
    assert simplify(term, bounds, fits=(-2000, 2000)) is False
    term = template("(x + 1) // 16 + 100")
    assert operator_count(simplify(term, bounds)) == 2
    result = simplify(term, bounds, fits=(-128, 127))
    assert all(evaluate(part, {"x": 100}) <= 127 for part in subterms(result))


@pytest.mark.parametrize(
    "step",
    [
        lambda term, k: op("mul", term, op("add", f"a{k}", f"b{k}")),
        lambda term, k: op("floormod", op("add", op("mul", term, 3), f"a{k}"), 1000 - k),
        lambda term, k: op("max" if k % 2 else "min", term, f"a{k}"),
        lambda term, k: op("select", op("lt", f"a{k}", "x"), term, f"b{k}"),
    ],
)
@pytest.mark.parametrize("depth", [40, 900])
def test_work_is_limited(step, depth):
    term = reduce(step, range(depth), "x")
    assert operator_count(simplify(term, {})) <= operator_count(term)
