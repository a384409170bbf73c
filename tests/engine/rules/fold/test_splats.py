"""Rounding a tensor that one number fills leaves such a tensor, whatever its shape."""

import numpy as np
import onnx
import pytest

from tests.engine.rules.fold.cases import graph
from tests.engine.support import rewritten, run, weight

NUMBERS = [2.5, -1.5, -0.25, -0.0, np.nan, np.inf, -np.inf]
ROUNDINGS = {
    "floor": "y = Floor(a)",
    "ceil": "y = Ceil(a)",
    "round": "y = Round(a)",
    "truncate by sign": "b = Abs(a); c = Floor(b); d = Sign(a); y = Mul(d, c)",
    "truncate by choice": "b = Less(a, nil); c = Ceil(a); d = Floor(a); y = Where(b, c, d)",
    "truncate by remainder": "b = Mod<fmod = 1>(a, unit); y = Sub(a, b)",
}
SPLATS = {
    "static": "a = Expand(number, [300, 7])",
    "dynamic": "s = Shape(x); a = Expand(number, s)",
    "of unknown rank": "a = Expand(number, sizes)",
    "stored": "a = Identity(table)",
}
FEEDS = [{"x": weight(n, 3), "sizes": np.array([2, n])} for n in (0, 5)]


def assert_stays_a_splat(body, number, dtype):
    fill = np.array(number, dtype)
    stored = {"number": fill, "table": np.full((300, 7), fill), "nil": dtype(0), "unit": dtype(1)}
    result = "float16[?,?]" if dtype == np.float16 else "float[?,?]"
    model = graph(body, "float[N,3] x, int64[K] sizes", result, **stored)
    after = rewritten(model, FEEDS)
    assert [op for op in after.ops if op != "Shape"] == ["ConstantOfShape"]
    assert after.model.ByteSize() < 500
    [got], [want] = run(after.model, FEEDS[1]), run(model, FEEDS[1])
    assert (np.signbit(got) == np.signbit(want))[want == 0].all()


@pytest.mark.parametrize("rounding", ROUNDINGS.values(), ids=ROUNDINGS)
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_special_numbers_are_rounded_as_the_runtime_does(rounding, dtype):
    for number in NUMBERS:
        assert_stays_a_splat(f"{SPLATS['dynamic']}; {rounding}", number, dtype)


@pytest.mark.parametrize(
    "rounding", [*ROUNDINGS.values(), "b = Cast<to = 7>(a); y = Cast<to = 1>(b)"]
)
@pytest.mark.parametrize("splat", SPLATS.values(), ids=SPLATS)
def test_any_splat_stays_one(splat, rounding):
    assert_stays_a_splat(f"{splat}; {rounding}", -2.5, np.float32)


def test_zeros_of_both_signs_are_no_splat():
    table = np.zeros(200, np.float32)
    table[150] = -0.0
    after = rewritten(graph("y = Floor(table)", result="float[200]", table=table)).model
    assert onnx.numpy_helper.to_array(after.graph.initializer[0]).tobytes() == table.tobytes()
