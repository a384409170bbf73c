import numpy as np
import onnx
import pytest

from foldry.runtime import open_session
from tests.engine.support import parse, rewritten, weight


def graph(body, opset=17, outputs="float[A,B,C] y", **more):
    text = f"g (float[N,32,L] x, float[N,1,L] mask) => ({outputs}) {{ {body} }}"
    weights = {"w": weight(32, 32, 3) / 8, "v": weight(32, 32, 4) / 8, "b": weight(32)}
    return parse(text, opset, **weights | more)


def samples():
    sizes = (1, 9), (2, 14)
    return [{"x": weight(n, 32, length), "mask": weight(n, 1, length)} for n, length in sizes]


def lifted(model, feeds=None):
    return rewritten(model, feeds or samples(), variant="1 row")


VOCODER = """
    first = Conv<pads=[1,1]>(x, w, b)
    a = LeakyRelu<alpha=0.1>(first)
    up = ConvTranspose<strides=[2], pads=[1,1]>(a, v, b)
    c = LeakyRelu<alpha=0.1>(up)
    d = Conv<pads=[3,3], dilations=[3]>(c, w)
    e = Add(d, up)
    f = Div(e, three)
    y = LeakyRelu(f)
"""


@pytest.mark.parametrize("opset", [7, 13, 21])
def test_a_region_is_lifted_as_one(opset):
    result = lifted(graph(VOCODER, opset, three=3.0))
    assert result.applied["conv.as-2d"] == 1
    assert (result.ops[0], result.ops[-1]) == ("Unsqueeze", "Squeeze")
    assert result.counts["Squeeze"] == 1
    assert "Div" not in result.ops


def test_the_runtime_s_own_rewrites_of_the_lifted_form_agree():
    model = graph(VOCODER, three=3.0)
    before, after = (
        open_session(each.SerializeToString(), optimized=True).run(None, samples()[1])
        for each in (model, lifted(model).model)
    )
    np.testing.assert_allclose(after, before, atol=1e-5)


@pytest.mark.parametrize(
    "step",
    [
        "Mul(h, mask)",
        "Mul(h, column)",
        "PRelu(h, column)",
        "Clip(h, , three)",
        "InstanceNormalization(h, b, b)",
        "BatchNormalization(h, b, b, b, variance)",
        "MaxPool<kernel_shape=[3], strides=[2], pads=[1,0], ceil_mode=1>(h)",
        'AveragePool<kernel_shape=[2], auto_pad="SAME_LOWER">(h)',
        'Conv<auto_pad="SAME_UPPER", strides=[2]>(h, v)',
        "ConvTranspose<strides=[3], output_padding=[2], pads=[0,1]>(h, v)",
    ],
)
def test_what_lies_between_convolutions_is_lifted_too(step):
    body = f"h = Conv<pads=[2,0]>(x, w) i = {step} y = Conv(i, w)"
    model = graph(body, column=weight(32, 1), three=3.0, variance=np.ones(32))
    result = rewritten(model, samples(), variant="1 row", passes=["conv"])
    assert result.applied["conv.as-2d"] == result.counts["Squeeze"] == 1


def test_a_region_may_be_read_inside_and_entered_again():
    body = """
        h = Conv<pads=[1,1]>(x, w)
        s = Softmax(h)
        i = Add(h, s)
        y = Conv(i, w)
    """
    result = lifted(graph(body, outputs="float[A,B,C] y, float[N,32,L] i"))
    assert result.applied["conv.as-2d"] == 1


def test_regions_that_meet_share_no_node():
    body = "h = Conv(x, w) i = Conv<pads=[0,1]>(x, v) j = Add(h, i) k = Mul(i, j) y = Conv(k, w)"
    result = lifted(graph(body))
    assert result.applied["conv.as-2d"] == 2
    assert result.counts["Squeeze"] == 1


@pytest.mark.parametrize("divisor", [0.0, 1e-40, np.inf])
def test_a_divisor_without_a_good_reciprocal_stays(divisor):
    model = graph("h = Conv(x, w) i = Div(h, k) y = LeakyRelu(i)", k=divisor)
    assert "Div" in rewritten(model, samples(), variant="1 row", passes=["conv"]).ops


def test_infinities_stay_where_they_are():
    feeds = samples()
    feeds[1]["x"][0, 3, 5] = np.inf
    assert lifted(graph(VOCODER, three=3.0), feeds).applied["conv.as-2d"]


@pytest.mark.parametrize(
    "weights",
    [
        weight(32, 32, 1),  # A pointwise Conv is a plain product already.
        weight(256, 32, 3),  # So many outputs share each patch that im2col hardly counts.
    ],
)
def test_convolutions_with_little_to_gain_are_not_timed(weights):
    assert not lifted(graph("y = Conv(x, w)", w=weights)).report.plan.decisions


def test_filters_that_the_caller_supplies_cannot_be_laid_out_ahead():
    model = graph("y = Conv(x, w)")
    model.graph.input.append(onnx.helper.make_tensor_value_info("w", 1, [32, 32, 3]))
    assert lifted(model).ops == ["Conv"]
