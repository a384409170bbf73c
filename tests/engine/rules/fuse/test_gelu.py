import numpy as np
import pytest

from tests.engine.support import parse, rewritten, weight

NUMBERS = {"half": 0.5, "one": 1.0, "two": 2.0, "three": 3.0, "root": 2**0.5, "inverse": 0.707107}
NUMBERS |= {"slope": 0.7978845608, "cubic": 0.044715, "minus": -(0.5**0.5)}
ERF = "s = Div(x, root) e = Erf(s) t = Add(e, one)"
CURVES = [
    ERF,
    "s = Mul(inverse, x) e = Erf(s) t = Add(one, e)",
    "s = Mul(x, minus) e = Erf(s) t = Sub(one, e)",
    """c = Pow(x, three) d = Mul(c, cubic) f = Add(x, d) s = Mul(f, slope)
    e = Tanh(s) t = Add(e, one)""",
    """c = Mul(x, cubic) d = Mul(c, x) f = Add(one, d) k = Mul(x, slope) s = Mul(k, f)
    e = Tanh(s) t = Add(one, e)""",
]
PRODUCTS = [
    "p = Mul(x, t) y = Mul(p, half)",
    "p = Mul(half, x) y = Mul(t, p)",
    "p = Div(t, two) y = Mul(x, p)",
]
GELU = f"{ERF} {PRODUCTS[0]}"


def graph(body, opset=20, result="float[N] y", **changes):
    return parse(f"g (float[N] x) => ({result}) {{ {body} }}", opset, **NUMBERS | changes)


@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize("product", PRODUCTS)
def test_spellings(curve, product):
    feeds = [{"x": weight(40) * 2}, {"x": np.float32([np.nan, np.inf, -np.inf, 0])}]
    assert rewritten(graph(f"{curve} {product}"), feeds).ops == ["Gelu"]


def test_other_factors_are_kept():
    body = f"{ERF} a = Cos(x) p = Mul(x, a) q = Mul(p, t) y = Mul(q, three)"
    assert rewritten(graph(body)).ops == ["Cos", "Gelu", "Mul", "Mul"]


def test_an_old_opset_is_a_near_miss():
    result = rewritten(graph(GELU, 17))
    assert "needs opset 20" in result.reasons("fuse.gelu")


@pytest.mark.parametrize(("curve", "fused"), [(ERF, "Gelu"), (CURVES[-1], "FastGelu")])
def test_the_runtime_has_it_at_any_opset(curve, fused):
    result = rewritten(graph(f"{curve} {PRODUCTS[0]}", 11), target="onnxruntime")
    assert result.ops == [fused]
    assert not result.reasons("fuse")


@pytest.mark.parametrize(
    "changes",
    [
        {"root": 1.414},  # another width
        {"one": 1.001},  # a gate that does not close
        {"half": [[0.5]], "result": "float[1,N] y"},  # adds an axis
        {"result": "float[N] y, float[N] e"},  # Erf has to be computed anyway
    ],
)
def test_look_alikes_stay(changes):
    assert "Gelu" not in rewritten(graph(GELU, **changes)).ops
