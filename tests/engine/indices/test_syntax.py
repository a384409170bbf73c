import random

import pytest

from foldry.algebra.tree import evaluate, op
from foldry.indices.building import ExpressionError
from foldry.indices.c_syntax import parse_c
from foldry.indices.check import Points
from foldry.indices.default_syntax import parse_default
from foldry.indices.dialects import readings
from foldry.indices.printing import print_c, print_default

BOUNDS = dict.fromkeys("abc", (-2, 3))
ARITY = {
    **dict.fromkeys(["add", "sub", "mul", "floordiv", "floormod", "truncdiv", "truncmod"], 2),
    **dict.fromkeys(["min", "max", "lt", "le", "gt", "ge", "eq", "ne", "and", "or"], 2),
    "neg": 1,
    "not": 1,
    "select": 3,
}


def random_term(rng, depth=4):
    if not depth or rng.random() < 0.15:
        return rng.choice(["a", "b", "c", -3, 0, 1, 2, 4, True])
    name = rng.choice(list(ARITY))
    return op(name, *(random_term(rng, depth - 1) for _ in range(ARITY[name])))


def test_printed_terms_read_back_with_the_same_values():
    rng, points = random.Random(0), Points(BOUNDS)
    for _ in range(600):
        term = random_term(rng)
        for text, parse in (
            (print_default(term), parse_default),
            (print_c(term), parse_c),
            (print_c(term, {"select", ">>", "&"}), parse_c),
        ):
            reread = parse(text, BOUNDS).term
            assert not points.disagreement(term, reread), text
            assert not points.disagreement(reread, term), text


def test_the_check_agrees_with_the_algebra_about_values_and_division_by_zero():
    rng = random.Random(1)
    for _ in range(600):
        term, values = random_term(rng), {name: rng.randint(-3, 3) for name in "abc"}
        point = Points({name: (value, value) for name, value in values.items()})
        try:
            assert not point.disagreement(evaluate(term, values), term)
        except ZeroDivisionError:
            assert not point.has_values(term)


def test_the_check_reaches_corners_and_numbers_beyond_64_bits():
    points = Points({"a": (0, 10**9), "b": (-(10**9), 0), "n": (0, None)})
    assert points.disagreement(op("lt", op("sub", "a", "b"), 2 * 10**9), True)
    assert points.disagreement(op("min", "n", 2**64), "n")


@pytest.mark.parametrize(
    ("c", "default"),
    [
        ("a / 2 + b % 2", "truncdiv(a, 2) + truncmod(b, 2)"),
        ("a < b < c", "(a < b) < c"),
        ("a == b < c", "a == (b < c)"),
        ("!a + b", "(not a) + b"),
        ("a || b && c", "a != 0 or (b != 0 and c != 0)"),
        ("a ? b : c ? 1 : 2", "b if a else 1 if c else 2"),
        ("((int64_t)a) * (long long)2LL + static_cast<int>(b) - 0x10 + 010", "a * 2 + b - 8"),
        ("(unsigned)a < 2", "0 <= a < 2"),
        ("(int8_t)(a + 127)", "select(a > 0, a - 129, a + 127)"),
        ("(a + b >> 1) + (c & 3) + (a << 2)", "(a + b) // 2 + c % 4 + a * 4"),
        ("(a & ~1) + (b & 0x6) + (c & -1)", "a // 2 * 2 + b % 8 // 2 * 2 + c"),
        ("((4 - 1) & a) + (b >> (2 - 1)) + ~c", "a % 4 + b // 2 - c - 1"),
        ("a < 1 | b < 1 & c < 1", "a < 1 or b < 1 and c < 1"),
        ("a < 1 || !b", "(~a >= -1) | (b == 0)"),
        ("(a ? a : b) + (a ? c : 0)", "(a or b) + (a and c)"),
    ],
)
def test_each_dialect_has_its_own_meaning_and_precedence(c, default):
    assert not Points(BOUNDS).disagreement(
        parse_c(c, BOUNDS).term, parse_default(default, BOUNDS).term
    )


@pytest.mark.parametrize("mask", range(-40, 40))
def test_a_mask_is_read_exactly_or_refused(mask):
    if "01" in f"{mask % 256:08b}".lstrip("0" * (mask >= 0)):
        with pytest.raises(ExpressionError, match="adjacent"):
            parse_c(f"a & {mask}", BOUNDS)
        return
    parsed = parse_c(f"a & {mask}", BOUNDS)
    assert parsed.operators == 1
    assert all(evaluate(parsed.term, {"a": a}) == a & mask for a in range(-70, 70))


def test_only_needed_parentheses_are_printed():
    text = "(((a * 2) + (b - c)) < (a * (b % 3))) && (!(a))"
    term = parse_c(text, BOUNDS).term
    assert print_c(term) == "a * 2 + b - c < a * (b % 3) && !a"
    assert print_default(term) == "a * 2 + b - c < a * truncmod(b, 3) and not a"


@pytest.mark.parametrize("dialect", [None, "c"])
@pytest.mark.parametrize(
    "text",
    ["(" * 5000 + "a" + ")" * 5000, "- " * 9000 + "a", "a+" * 9000 + "a", "a+" * 10**6, "9" * 90],
    ids=["parentheses", "signs", "chain", "length", "number"],
)
def test_oversized_expressions_are_refused(text, dialect):
    with pytest.raises(ExpressionError) as caught:
        readings(text, BOUNDS, dialect)
    assert caught.value.code == "limit-exceeded"
