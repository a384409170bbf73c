import numpy as np
import pytest

from tests.engine.support import parse, rewritten, weight

NUMBERS = {"two": 2.0, "one": 1.0, "eps": 0.01, "count": 4.0, "power": -0.5, "zero": 0.0}
NUMBERS |= {"last": [-1], "middle": [1], "gamma": weight(4, seed=1), "beta": weight(4, seed=2)}
CENTER = "m = ReduceMean(x, last) d = Sub(x, m)"
MEAN_SQUARES = [
    "q = Pow({0}, two) v = ReduceMean(q, last)",
    "q = Mul({0}, {0}) t = ReduceSum(q, last) v = Div(t, count)",
    "t = ReduceSumSquare({0}, last) v = Div(t, count)",
]
QUOTIENTS = [
    "a = Add(v, eps) s = Sqrt(a) n = Div({0}, s) k = Mul(n, gamma)",
    "a = Add(eps, v) s = Sqrt(a) r = Reciprocal(s) n = Mul(gamma, r) k = Mul(n, {0})",
    "a = Add(v, eps) s = Sqrt(a) r = Div(one, s) n = Mul({0}, r) k = Mul(gamma, n)",
    "a = Add(v, eps) r = Pow(a, power) n = Mul({0}, gamma) k = Mul(n, r)",
]
CORE = f"{MEAN_SQUARES[0]} {QUOTIENTS[0]}"
LAYER_NORM = f"{CENTER} {CORE.format('d')} y = Add(k, beta)"


def graph(body, opset=23, element="float", results="", **changes):
    text = f"g ({element}[N,4,4] x) => ({element}[N,4,4] y {results}) {{ {body} }}"
    return parse(text, opset, **NUMBERS | changes)


@pytest.mark.parametrize("square", MEAN_SQUARES)
@pytest.mark.parametrize("quotient", QUOTIENTS)
def test_spellings(square, quotient):
    core = f"{square} {quotient}"
    layer = graph(f"{CENTER} {core.format('d')} y = Add(beta, k)")
    assert rewritten(layer).ops == ["LayerNormalization"]
    assert rewritten(graph(core.format("x") + " y = Identity(k)")).ops == ["RMSNormalization"]


def test_without_scale_and_bias_over_two_axes():
    body = f"{CENTER} {CORE.format('d')} y = Identity(n)"
    assert rewritten(graph(body, last=[1, 2])).ops == ["LayerNormalization"]


def test_empty_and_special_inputs():
    x = weight(1, 4, 4)
    x[0, 0, 1], x[0, 1, 2], x[0, 2] = np.nan, np.inf, 3
    assert rewritten(graph(LAYER_NORM), [{"x": x}, {"x": x[:0]}]).ops == ["LayerNormalization"]


@pytest.mark.parametrize(
    "variance",
    [
        "d = Sub(x, m) q = Mul(d, d) v = ReduceMean(q, last)",
        "q = Mul(x, x) t = ReduceMean(q, last) u = Pow(m, two) w = Sub(t, u) v = Max(zero, w)",
    ],
)
@pytest.mark.parametrize(
    "offset", ["o = Mul(m, k) b = Sub(beta, o)", "n = Neg(m) o = Mul(n, k) b = Add(o, beta)"]
)
def test_the_distributed_form(variance, offset):
    body = f"""m = ReduceMean(x, last) {variance} a = Add(v, eps) s = Sqrt(a) r = Reciprocal(s)
        k = Mul(r, gamma) {offset} p = Mul(x, k) y = Add(p, b)"""
    assert rewritten(graph(body)).ops == ["LayerNormalization"]


def test_casts_around_a_single_precision_core():
    body = f"f = Cast<to=1>(x) {CORE.format('f')} h = Cast<to=10>(n) y = Mul(gain, h)"
    model = graph(body, element="float16", gain=np.float16(weight(4)))
    assert rewritten(model).ops == ["RMSNormalization"]


def test_a_scale_by_row_stays_outside():
    model = graph(LAYER_NORM, gamma=weight(4, 1))
    assert rewritten(model).ops == ["LayerNormalization", "Mul", "Add"]


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (graph(CORE.format("x") + " y = Neg(k)", 18), "needs opset 23"),
        (graph(LAYER_NORM, last=[1]), "last axes"),
        (graph(LAYER_NORM, results=", float[N,4,1] v"), "needed elsewhere"),
    ],
)
def test_near_misses(model, reason):
    result = rewritten(model)
    assert "Sqrt" in result.ops
    assert reason in result.reasons("fuse")


@pytest.mark.parametrize(
    "body",
    [
        # Epsilon is added after the root.
        "q = Mul(d, d) v = ReduceMean(q, last) s = Sqrt(v) a = Add(s, eps) y = Div(d, a)",
        # The variance is taken along another axis than the mean.
        "q = Mul(d, d) v = ReduceMean(q, middle) s = Sqrt(v) y = Div(d, s)",
        # The sum is divided by something other than its length.
        "q = Mul(d, d) t = ReduceSum(q, last) v = Div(t, two) s = Sqrt(v) y = Div(d, s)",
        # What is divided was not centered.
        "q = Mul(d, d) v = ReduceMean(q, last) s = Sqrt(v) y = Div(x, s)",
    ],
)
def test_look_alikes_stay(body):
    assert "Sqrt" in rewritten(graph(f"{CENTER} {body}")).ops


def test_means_written_as_pools():
    body = LAYER_NORM.replace("ReduceMean", "GlobalAveragePool").replace(", last", "")
    assert rewritten(graph(body)).ops == ["LayerNormalization"]


@pytest.mark.parametrize(("axis", "is_fused"), [(-1, True), (0, False)])
def test_a_variance_of_centered_values_is_the_same_if_the_axes_are(axis, is_fused):
    text = f"""g (float[3, 4, 8] x) => (float[3, 4, 8] y) {{
        shift = ReduceMean<axes = [{axis}]>(x)  d = Sub(x, shift)  dd = Mul(d, d)
        squares = GlobalAveragePool(dd)  left = GlobalAveragePool(d)  ll = Mul(left, left)
        v = Sub(squares, ll)  e = Add(v, epsilon)  root = Sqrt(e)
        m = ReduceMean<axes = [-1]>(x)  c = Sub(x, m)  y = Div(c, root)
    }}"""
    assert ("LayerNormalization" in rewritten(parse(text, epsilon=1e-5)).ops) == is_fused


# The runtime has no kernel for the norm of another tensor, and a division costs more.
@pytest.mark.parametrize(("scaled", "divides"), [("x", True), ("other", False)])
def test_before_opset_23_an_rms_norm_is_spelled_as_the_runtime_fuses_it(scaled, divides):
    text = f"""g (float[3, 8] x, float[3, 8] other) => (float[3, 8] y) {{
        p = Pow(x, two)  m = ReduceMean<axes = [-1]>(p)  e = Add(m, epsilon)  r = Sqrt(e)
        k = Reciprocal(r)  n = Mul({scaled}, k)  y = Mul(w, n)
    }}"""
    assert ("Div" in rewritten(parse(text, two=2.0, epsilon=1e-5, w=weight(8))).ops) == divides
