import pytest

from tests.engine.rules.fold.cases import graph
from tests.engine.support import rewritten, weight

WEIGHTS = {
    "w": weight(8, 8),
    "v": weight(8, 8, seed=1),
    "down": weight(8, 2),
    "up": weight(2, 8),
    "b": weight(8),
    "c": weight(8, seed=1),
}
TOKENS, ROWS = ("float[N,S,8] x", "float[?,?,?]"), ("float[N,8] x", "float[?,?]")


def products(body, types=TOKENS, feeds=None):
    result = rewritten(graph(body, *types, **WEIGHTS), feeds)
    return result, result.counts["MatMul"] + result.counts["Gemm"]


@pytest.mark.parametrize("types", [TOKENS, ROWS])
@pytest.mark.parametrize(
    "body",
    [
        "p = MatMul(x, w); q = Add(b, p); r = MatMul(q, v); y = Add(r, c)",
        "p = MatMul(x, w); q = MatMul(x, v); y = Add(p, q)",
        """p = MatMul(x, w); q = Add(p, b); d = MatMul(x, down); u = MatMul(d, up)
        s = Mul(u, c); y = Add(s, q)""",
    ],
    ids=["in a row", "side by side", "LoRA"],
)
def test_layers_are_multiplied_out(body, types):
    assert products(body, types)[1] == 1


def test_gemms_keep_their_factors():
    body = "p = Gemm<alpha = 2.0, transB = 1>(x, w, b); y = Gemm<beta = 3.0>(p, v, c)"
    assert products(body, ROWS)[1] == 1


@pytest.mark.parametrize(
    "body",
    [
        pytest.param("p = MatMul(x, down); y = MatMul(p, up)", id="the factors are smaller"),
        pytest.param("p = MatMul(x, w); y = MatMul(p, w)", id="the weights are shared"),
        pytest.param("p = MatMul(x, w); q = MatMul(p, v); y = Mul(p, q)", id="both are read"),
        pytest.param("p = MatMul(x, w); t = Tanh(x); q = MatMul(t, v); y = Add(p, q)", id="inputs"),
        pytest.param("p = MatMul(x, w); y = ReduceMean<axes = [2]>(p)", id="a mean of columns"),
    ],
)
def test_a_look_alike_is_left_alone(body):
    assert not any(rule.startswith("product") for rule in products(body)[0].applied)


@pytest.mark.parametrize(
    ("inputs", "body", "count"),
    [
        ("float[N,9,2] x, float[N,2,9] k, float[N,9,1] z", "p = MatMul(x, k); y = MatMul(p, z)", 1),
        ("float[N,1,9] x, float[N,9,2] k, float[N,2,9] z", "p = MatMul(k, z); y = MatMul(x, p)", 1),
        # With few tokens, the order as written is the cheaper one.
        ("float[N,S,4] x, float[N,4,S] k, float[N,S,4] z", "p = MatMul(x, k); y = MatMul(p, z)", 0),
    ],
)
def test_a_chain_is_reordered_where_that_is_surely_cheaper(inputs, body, count):
    assert rewritten(graph(body, inputs)).applied["product.reorder-chain"] == count


def test_pooling_comes_before_the_layer_for_no_tokens_too():
    body = "p = MatMul(x, w); q = Add(p, b); y = ReduceMean<axes = [1], keepdims = 0>(q)"
    feeds = [{"x": weight(2, tokens, 8)} for tokens in (0, 1, 5)]
    result, _ = products(body, (TOKENS[0], ROWS[1]), feeds)
    assert result.node("ReduceMean").input[0] == "x"
