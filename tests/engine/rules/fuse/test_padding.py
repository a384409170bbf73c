import numpy as np
import pytest

from tests.engine.support import parse, rewritten, weight


def graph(body, opset=18, pads=(0, 0, 1, 0, 0, 2)):
    text = f"g (float[N,2,7] x) => (float[A,B,C] y) {{ {body} }}"
    return parse(text, opset, w=weight(2, 2, 3), pads=pads, one=1.0, lowest=-np.inf, last=[-1])


@pytest.mark.parametrize(
    "reader",
    [
        "Conv<pads=[2,0], strides=[2]>(p, w)",
        'Conv<auto_pad="VALID", dilations=[2]>(p, w)',
        "ConvTranspose<pads=[2,5], strides=[2], output_padding=[1]>(p, w)",
        "AveragePool<kernel_shape=[3], strides=[2]>(p)",
        "AveragePool<kernel_shape=[4], pads=[1,1], count_include_pad=1>(p)",
    ],
)
@pytest.mark.parametrize(
    ("opset", "pad"), [(7, "Pad<pads=[0,0,1,0,0,2]>(x)"), (19, "Pad(x, pads)")]
)
def test_zeros_move_into_the_reader(reader, opset, pad):
    assert len(rewritten(graph(f"p = {pad} y = {reader}", opset)).ops) == 1


def test_padding_by_axis():
    model = graph('p = Pad(x, pads, "", last) y = Conv(p, w)', pads=[2, 1])
    assert rewritten(model).ops == ["Conv"]


@pytest.mark.parametrize("pad", ["p = Pad(x, pads, lowest)", "r = Relu(x) p = Pad(r, pads)"])
def test_padding_that_never_wins_moves_into_max_pool(pad):
    assert "Pad" not in rewritten(graph(f"{pad} y = MaxPool<kernel_shape=[3]>(p)")).ops


@pytest.mark.parametrize(("call", "dims"), [("MatMul", (7, 3)), ("Gemm<transB=1>", (3, 7))])
def test_zeros_drop_rows_of_the_weights(call, dims):
    text = f"g (float[N,4] x) => (float[N,3] y) {{ p = Pad(x, pads) y = {call}(p, w) }}"
    assert len(rewritten(parse(text, w=weight(*dims), pads=[0, 1, 0, 2])).ops) == 1


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("p = Pad(x, pads, one) y = Conv(p, w)", "zeros"),
        ('p = Pad<mode="edge">(x, pads) y = Conv(p, w)', "zeros"),
        ('p = Pad(x, pads) y = Conv<auto_pad="SAME_UPPER">(p, w)', "its own padding"),
        ("p = Pad(x, pads) y = ConvTranspose(p, w)", "larger"),
        ("p = Pad(x, pads) y = MaxPool<kernel_shape=[3]>(p)", "can be the maximum"),
        ("p = Pad(x, pads) y = AveragePool<kernel_shape=[2]>(p)", "wholly in the padding"),
        ("p = Pad(x, pads) y = AveragePool<kernel_shape=[4], pads=[1,1]>(p)", "out of the count"),
        ("p = Pad(x, pads) y = AveragePool<kernel_shape=[3], ceil_mode=1>(p)", "ceil_mode"),
    ],
)
def test_look_alikes_stay(body, reason):
    result = rewritten(graph(body))
    assert "Pad" in result.ops
    assert reason in result.reasons("fuse.pad")


@pytest.mark.parametrize(
    ("pads", "reason"), [([0, 0, -1, 0, 0, 1], "crops"), ([1, 0, 0, 0, 0, 0], "batch")]
)
def test_other_padding_stays(pads, reason):
    model = graph("p = Pad(x, pads) y = Conv(p, w)", pads=pads)
    assert reason in rewritten(model).reasons("fuse.pad")
