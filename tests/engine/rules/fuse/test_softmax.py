import numpy as np
import pytest

from tests.engine.support import parse, rewritten, weight

SHIFT = "m = ReduceMax<axes=[{0}]>(x) z = Sub(x, m) e = Exp(z)"
SUM = SHIFT + " s = ReduceSum<axes=[{0}]>(e)"


def graph(body, axes="-1", opset=12):
    text = f"g (float[N,3,3] x) => (float[N,3,3] y) {{ {body.format(axes)} }}"
    return parse(text, opset, last=[2])


@pytest.mark.parametrize("axes", ["-1", "1,2"])
@pytest.mark.parametrize(
    ("body", "fused"),
    [
        (SUM + " y = Div(e, s)", "Softmax"),
        (SUM + " r = Reciprocal(s) y = Mul(r, e)", "Softmax"),
        (SUM + " l = Log(s) y = Sub(z, l)", "LogSoftmax"),
        (SUM + " l = Log(s) t = Add(l, m) y = Sub(x, t)", "LogSoftmax"),
        (SHIFT + " l = ReduceLogSum<axes=[{0}]>(e) y = Sub(z, l)", "LogSoftmax"),
    ],
)
def test_spellings(body, fused, axes):
    masked = weight(2, 3, 3) * 100
    masked[0, 1, 1] = -np.inf
    assert rewritten(graph(body, axes), [{"x": weight(2, 3, 3)}, {"x": masked}]).ops == [fused]


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("ending", [" y = Div(e, s)", " l = Log(s) y = Sub(z, l)"])
def test_rows_that_are_not_finite(special, ending):
    x = weight(2, 3, 3)
    x[0, 0, 1] = x[1, 1] = special
    assert len(rewritten(graph(SUM + ending), [{"x": x}]).ops) == 1


def test_an_axis_that_is_put_back():
    body = SHIFT + " t = ReduceSum<keepdims=0>(e, last) s = Unsqueeze(t, last) y = Div(e, s)"
    assert rewritten(graph(body, opset=13)).ops == ["Softmax"]


def test_an_inner_axis_stays():
    # The runtime's Softmax would transpose there and back.
    assert "slower" in rewritten(graph(SUM + " y = Div(e, s)", "1")).reasons("fuse.softmax")


def test_without_the_maximum_it_overflows_and_stays():
    model = graph("e = Exp(x) s = ReduceSum<axes=[{0}]>(e) y = Div(e, s)")
    assert "overflows" in rewritten(model, [{"x": weight(2, 3, 3) * 100}]).reasons("fuse.softmax")


def test_a_sum_that_broadcasts_along_another_axis_stays():
    model = graph(SHIFT + " s = ReduceSum<axes=[{0}], keepdims=0>(e) y = Div(e, s)")
    assert "Softmax" not in rewritten(model, [{"x": weight(3, 3, 3)}]).ops
