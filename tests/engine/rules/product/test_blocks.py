import pytest

from tests.engine.rules.fold.cases import graph
from tests.engine.support import rewritten, weight

WEIGHTS = {"up": weight(4, 256), "down": weight(256, 4), "b": weight(256), "v": weight(4)}
WIDEN = "h = MatMul(x, up); a = Add(h, b)"
FEEDS = [{"x": weight(*rows, 4)} for rows in [(1, 1), (0, 3), (2, 256), (3, 367)]]


def blocked(body, inputs="float[N,S,4] x", feeds=FEEDS):
    return rewritten(graph(body, inputs, **WEIGHTS), feeds, variant="blocks")


@pytest.mark.parametrize(
    "rest",
    [
        "r = Relu(a); p = MatMul(r, down); s = Add(p, x); y = LayerNormalization<axis = 2>(s, v)",
        "m = ReduceMean<axes = [2]>(a); r = Mul(a, m); p = MatMul(r, down); y = Add(v, p)",
    ],
)
def test_any_number_of_rows_is_computed_in_blocks(rest):
    result = blocked(f"{WIDEN}; {rest}")
    assert result.counts["Loop"] == 1
    assert "MatMul" not in result.ops


def test_a_layer_that_mixes_rows_is_not_cut():
    body = f"{WIDEN}; m = ReduceMean<axes = [1]>(a); r = Mul(a, m); y = MatMul(r, down)"
    assert "Loop" not in blocked(body).ops


def test_few_rows_are_in_the_cache_anyway():
    body = f"{WIDEN}; r = Relu(a); y = MatMul(r, down)"
    assert "Loop" not in blocked(body, "float[2,9,4] x", None).ops
