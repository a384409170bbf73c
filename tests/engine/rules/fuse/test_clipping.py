from itertools import product

import numpy as np
import pytest

from tests.engine.support import parse, rewritten

SPECIAL = [{"x": np.float32([np.nan, np.inf, -np.inf, -0.0, -7, -1, 0.25, 2.5, 9])}]


def graph(body, opset=17, **constants):
    return parse(f"g (float[N] x) => (float[N] y) {{ {body} }}", opset, **constants)


@pytest.mark.parametrize("operands", ["x, zero", "zero, x"])
def test_max_with_zero_is_relu(operands):
    assert rewritten(graph(f"y = Max({operands})", zero=0.0), SPECIAL).ops == ["Relu"]


@pytest.mark.parametrize("opset", [8, 11, 17])
@pytest.mark.parametrize("order", [("Max", "Min"), ("Min", "Max")])
@pytest.mark.parametrize(("inner", "outer"), list(product(["{}, {}", "{1}, {0}"], repeat=2)))
def test_min_and_max_are_clip(opset, order, inner, outer):
    first, second = order
    body = f"a = {first}({inner.format('x', first)}) y = {second}({outer.format('a', second)})"
    assert rewritten(graph(body, opset, Max=-1.0, Min=2.0), SPECIAL).ops == ["Clip"]


@pytest.mark.parametrize("seed", range(25))
def test_any_chain_becomes_one_operator(seed):
    rng = np.random.default_rng(seed)
    steps = ["Relu({})", "Max({}, {})", "Min({}, {})", "Clip({}, {}, {})", "Clip({}, {})"]
    steps.append('Clip({}, "", {})')
    body = " ".join(
        f"{result} = " + rng.choice(steps).format(source, *rng.choice(list("pqrs"), 2))
        for source, result in zip("xabc", "abcy", strict=True)
    )
    bounds = dict(zip("pqrs", rng.normal(size=4) * 3, strict=True))
    assert len(rewritten(graph(body, **bounds), SPECIAL).ops) == 1


def test_integers_keep_bounds_that_no_float_holds():
    text = "g (int64[N] x) => (int64[N] y) { a = Max(x, lo) y = Min(a, hi) }"
    feeds = [{"x": np.int64([-5, 2**62, 3])}]
    assert rewritten(parse(text, lo=1, hi=2**60 + 1), feeds).ops == ["Clip"]


@pytest.mark.parametrize(
    "bound",
    [
        np.zeros((1, 1)),  # adds an axis
        np.zeros(3),  # widens an x of one element
        np.nan,  # makes every result NaN, which Clip would not
    ],
)
def test_bounds_that_do_more_than_clip_stay(bound):
    result = "float[A,B]" if np.ndim(bound) == 2 else "float[A]"
    text = f"g (float[N] x) => ({result} y) {{ a = Min(x, one) y = Max(a, b) }}"
    assert "Max" in rewritten(parse(text, one=1.0, b=bound), [{"x": np.float32([2])}]).ops


def test_a_result_that_is_needed_stays():
    text = "g (float[N] x) => (float[N] a, float[N] y) { a = Relu(x) y = Min(a, six) }"
    result = rewritten(parse(text, six=6.0))
    assert result.ops == ["Relu", "Min"]
    assert "needed elsewhere" in result.reasons("fuse.clip")
