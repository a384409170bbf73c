import numpy as np
import pytest

from tests.engine.support import parse, rewritten, weight

# The input, the layer, its weights, and the shape of one number for each of six output channels.
LAYERS = {
    "conv": ("N,4,5,5", "Conv<pads=[1,1,1,1]>(x, w)", (6, 4, 3, 3), (6, 1, 1)),
    "grouped": ("N,4,5", "Conv<group=2>(x, w, b)", (6, 2, 3), (1, 6, 1)),
    "transposed": ("N,4,5", "ConvTranspose<group=2, strides=[2]>(x, w, b)", (4, 3, 3), (6, 1)),
    "gemm": ("N,4", "Gemm<alpha=2.0, beta=0.5>(x, w, b)", (4, 6), (6,)),
    "gemm-transposed": ("N,4", "Gemm<transB=1>(x, w)", (6, 4), (1, 6)),
    "matmul": ("N,4", "MatMul(x, w)", (4, 6), (6,)),
}
STATISTICS = {name: abs(weight(6, seed=seed)) for seed, name in enumerate(["s", "t", "m", "v"])}


def graph(dims, body, opset=17, **constants):
    result = ",".join("?" * (dims.count(",") + 1))
    return parse(f"g (float[{dims}] x) => (float[{result}] y) {{ {body} }}", opset, **constants)


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize(
    "after",
    [
        "y = BatchNormalization<epsilon=0.1>(c, s, t, m, v)",
        "d = Mul(k, c) y = Add(d, j)",
        "d = Sub(c, j) y = Div(d, k)",
        "d = Sub(j, c) y = Mul(d, half)",
    ],
)
def test_what_follows_moves_into_the_layer(layer, after):
    dims, call, weights, channel = LAYERS[layer]
    constants = {"w": weight(*weights), "b": weight(6), "half": 0.5, **STATISTICS}
    constants |= {"k": weight(*channel, seed=7), "j": weight(*channel, seed=8)}
    assert len(rewritten(graph(dims, f"c = {call} {after}", **constants)).ops) == 1


@pytest.mark.parametrize("layer", LAYERS)
def test_a_scale_before_moves_into_the_layer(layer):
    dims, call, weights, channel = LAYERS[layer]
    scale = weight(*(4 if n == 6 else n for n in channel))
    body = f"a = Mul(x, k) y = {call.replace('(x', '(a')}"
    assert len(rewritten(graph(dims, body, w=weight(*weights), b=weight(6), k=scale)).ops) == 1


def test_batch_norm_at_the_oldest_opset():
    body = "c = Conv(x, w) y = BatchNormalization(c, s, t, m, v)"
    assert rewritten(graph("N,4,5", body, 7, w=weight(6, 4, 3), **STATISTICS)).ops == ["Conv"]


def test_channels_last():
    body = "c = Conv(x, w) d = Transpose<perm=[0,2,3,1]>(c) e = Mul(d, s) y = Add(e, t)"
    model = graph("N,4,5,5", body, w=weight(6, 4, 3, 3), **STATISTICS)
    assert rewritten(model).ops == ["Conv", "Transpose"]


def test_a_batched_product_keeps_one_add():
    body = "c = MatMul(x, w) d = Add(t, c) e = Mul(d, s) y = Add(e, m)"
    assert rewritten(graph("N,3,4", body, w=weight(4, 6), **STATISTICS)).ops == ["MatMul", "Add"]


@pytest.mark.parametrize(
    ("dims", "body", "weights"),
    [
        # The scale runs along the width, which happens to be as long as the channels.
        ("N,4,6", "c = Conv(x, w) y = Mul(c, s)", (6, 4, 1)),
        # The statistics belong to axis 1, and the product's channels are on axis 2.
        ("N,6,4", "c = MatMul(x, w) y = BatchNormalization(c, s, t, m, v)", (4, 6)),
        # The scale widens one channel to six.
        ("N,4", "c = MatMul(x, w) y = Mul(c, s)", (4, 1)),
        ("N,1", "c = Mul(x, s) y = MatMul(c, w)", (6, 2)),
        # Not affine in the product.
        ("N,4", "c = MatMul(x, w) y = Div(s, c)", (4, 6)),
        # Infinite weights would sum to NaN.
        ("N,4", "c = MatMul(x, w) y = Mul(c, infinity)", (4, 6)),
        # The zeros that Conv pads with are not shifted.
        ("N,4,6", "c = Add(x, one) y = Conv<pads=[1,1]>(c, w)", (6, 4, 3)),
    ],
)
def test_look_alikes_stay(dims, body, weights):
    model = graph(dims, body, w=weight(*weights), infinity=np.inf, one=1.0, **STATISTICS)
    assert len(rewritten(model).ops) == 2


def test_shared_weights_are_not_copied():
    body = "c = Conv(x, w) d = Mul(c, k) y = Conv(d, w)"
    result = rewritten(graph("N,4,9", body, w=weight(4, 4, 3), k=weight(4, 1)))
    assert result.ops == ["Conv", "Mul", "Conv"]
    assert "shared" in result.reasons("fuse.scale-into-weights")


def test_training_mode_stays():
    body = "c = Conv(x, w) y, mean, var = BatchNormalization<training_mode=1>(c, s, t, m, v)"
    result = rewritten(graph("N,4,5", body, w=weight(6, 4, 3), **STATISTICS), passes=["fuse"])
    assert "training" in result.reasons("fuse.batch-norm")


def test_half_precision_weights_do_not_underflow():
    text = "g (float16[N,4] x) => (float16[N,6] y) { c = MatMul(x, w) y = Mul(c, k) }"
    model = parse(text, w=np.float16(weight(4, 6) / 1000), k=np.float16(0.001))
    result = rewritten(model, [{"x": np.float16(weight(2, 4) * 1000)}])
    assert "out of range" in result.reasons("fuse.scale-into-weights")


def test_a_scale_of_zero_stays_as_it_keeps_each_sign():
    text = (
        "g (float[3, 4] x) => (float[3, 2] y) { p = MatMul(x, w) s = Mul(p, k) y = Reciprocal(s) }"
    )
    assert "Mul" in rewritten(parse(text, w=weight(4, 2), k=0.0)).ops
