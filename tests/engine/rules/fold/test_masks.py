import numpy as np
import pytest

from tests.engine.support import parse, rewritten

GRID = """
    size = Shape(mask)  b = Gather(size, zero)  t = Gather(size, one)
    rows = Range(zero, b, one)  tokens = Range(zero, t, one)
    row = Unsqueeze(rows, of_row)  query = Unsqueeze(tokens, of_query)
    key = Unsqueeze(tokens, of_key)  flags = Cast<to=9>(mask)
"""
FLAT = """
    flat = Reshape(flags, line)  start = Mul(row, t)  place = Add(key, start)
    real = Gather(flat, place)
"""
PAIRS = """
    sum = Add(row, key)  both = Shape(sum)  r = Expand(row, both)  k = Expand(key, both)
    r1 = Unsqueeze(r, line)  k1 = Unsqueeze(k, line)  pairs = Concat<axis=-1>(r1, k1)
    real = GatherND(flags, pairs)
"""


def built(body, dims="b, t", result="float[?, ?, ?, ?]", **constants):
    text = f"g (int64[{dims}] mask, float[3, 2, 1, 1] x) => ({result} y) {{ {GRID} {body} }}"
    axes = {"of_row": [1, 2, 3], "of_query": [0, 1, 3], "of_key": [0, 1, 2], "line": [-1]}
    model = parse(text, zero=0, one=1, kept=0.0, never=-np.inf, **axes, **constants)
    rng = np.random.default_rng(0)
    lengths = [1, 3, 4] if "t" in dims else [4]
    x = rng.standard_normal((3, 2, 1, 1), np.float32)
    return rewritten(model, [{"mask": rng.integers(0, 2, (3, n)), "x": x} for n in lengths])


@pytest.mark.parametrize("dims", ["b, t", "3, 4"])
@pytest.mark.parametrize("lookup", [FLAT, PAIRS], ids=["Gather", "GatherND"])
def test_a_padding_mask_is_spread_over_the_queries_last(lookup, dims):
    rest = "all = GreaterOrEqual(query, zero)  seen = And(all, real)  y = Where(seen, kept, never)"
    result = built(lookup + rest, dims)
    assert not {"Range", "Gather", "GatherND", "And", "GreaterOrEqual"} & set(result.ops)
    assert result.ops[-1] == "Expand"


@pytest.mark.parametrize(
    "lookup",
    [
        FLAT.replace("Mul(row, t)", "Mul(key, b)").replace("(key, start)", "(row, start)"),
        FLAT.replace("Mul(row, t)", "Mul(row, zero)"),
        FLAT.replace("Add(key, start)", "Sub(start, key)"),
        PAIRS.replace("(r1, k1)", "(r1, none)").replace("pairs =", "none = Sub(k1, k1)  pairs ="),
    ],
    ids=["by column", "the first row", "backwards", "the first token"],
)
def test_a_lookup_in_another_order_stays(lookup):
    assert not built(f"{lookup} y = Where(real, kept, never)").applied["fold.gather-in-order"]


@pytest.mark.parametrize(
    ("comparison", "decided"),
    [
        ("Less(key, t)", 1),
        ("Less(key, zero)", 1),
        ("Greater(key, t)", 1),
        ("LessOrEqual(zero, key)", 1),
        ("Greater(key, zero)", 0),  # Not at the first position.
        ("LessOrEqual(key, query)", 0),  # A causal mask.
        ("Less(key, b)", 0),  # The sizes are unrelated.
    ],
)
def test_comparisons_of_ranges(comparison, decided):
    result = built(f"y = {comparison}", result="bool[?, ?, ?, ?]")
    assert result.applied["fold.decided-comparison"] == decided


def test_a_range_that_may_be_broadcast_does_not_keep_pace_with_another():
    text = """g (float[N] x) => (bool[3] y) {
        n = Size(x)  counted = Range(zero, n, one)  y = GreaterOrEqual(counted, fixed)
    }"""
    model = parse(text, zero=0, one=1, fixed=[0, 1, 2])
    result = rewritten(model, [{"x": np.zeros(n, np.float32)} for n in (1, 3)])
    assert not result.applied["fold.decided-comparison"]


def test_an_expansion_stays_first_where_another_operand_is_as_large():
    body = "wide = Expand(x, size4)  f = Cast<to=1>(key)  y = PRelu(wide, f)"
    assert not built(body, "3, 4", size4=[1, 1, 1, 4]).applied["fold.expand-later"]


@pytest.mark.parametrize("seed", range(40))
def test_random_arithmetic_on_ranges_keeps_its_results(seed):
    rng = np.random.default_rng(seed)
    names, lines = ["row", "query", "key", "zero", "one", "b", "t"], []
    for step in range(4):
        operator, (left, right) = rng.choice(["Add", "Sub", "Mul"]), rng.choice(names, 2)
        lines.append(f"n{step} = {operator}({left}, {right})")
        names.append(f"n{step}")
    order = rng.choice(["Less", "LessOrEqual", "Greater", "GreaterOrEqual"])
    lines.append(f"c = {order}({rng.choice(names[-2:])}, {rng.choice(names)})")
    rest = "seen = And(c, real)  bias = Where(seen, kept, never)  y = Add(x, bias)"
    built(" ".join([FLAT, *lines, rest]), rng.choice(["b, t", "3, t", "3, 4"]))
