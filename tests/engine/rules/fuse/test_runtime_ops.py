import numpy as np
import pytest

from tests.engine.support import parse, rewritten, weight

CONSTANTS = {"k": weight(4, 4, 1), "w": weight(4, 4), "b": weight(4), "lo": -0.5, "hi": 1.702}
ACTIVATIONS = ["Relu(c)", "Tanh(c)", "Sigmoid(c)", "LeakyRelu(c)", "HardSigmoid<beta=0.3>(c)"]


def graph(body, dims="N,4,4"):
    return parse(f"g (float[{dims}] x) => (float[{dims}] y) {{ {body} }}", 20, **CONSTANTS)


def lowered(model):
    return rewritten(model, target="onnxruntime").ops


@pytest.mark.parametrize("activation", [*ACTIVATIONS, "Clip(c, lo, hi)", "Clip(c, hi, lo)"])
def test_conv(activation):
    assert lowered(graph(f"c = Conv(x, k, b) y = {activation}")) == ["FusedConv"]


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_gemm(activation):
    body = f"m = MatMul(x, w) c = Add(m, b) y = {activation}"
    assert lowered(graph(body, "N,4")) == ["FusedGemm"]


@pytest.mark.parametrize(
    ("body", "fused"),
    [
        ("a = Add(b, x) y = Gelu(a)", "BiasGelu"),
        ('a = Add(x, b) y = Gelu<approximate="tanh">(a)', "FastGelu"),
        ("s = Sigmoid(x) y = Mul(s, x)", "QuickGelu"),
        ("a = Mul(hi, x) s = Sigmoid(a) y = Mul(x, s)", "QuickGelu"),
        ("t = Transpose<perm=[0,2,1]>(x) s = Div(x, hi) y = MatMul(s, t)", "FusedMatMul"),
    ],
)
def test_only_the_runtime_target_gets_them(body, fused):
    assert lowered(graph(body)) == [fused]
    standard = rewritten(graph(body))
    assert fused not in standard.ops
    assert not standard.reasons("fuse")


@pytest.mark.parametrize(
    "body",
    [
        "c = Conv(x, k) r = Relu(c) y = Add(r, c)",  # the sum is needed without the activation
        "a = Add(x, w) y = Gelu(a)",  # not one bias for each channel
        "a = Mul(x, b) s = Sigmoid(a) y = Mul(x, s)",  # not one slope
        "t = Transpose<perm=[1,0,2]>(x) y = MatMul(x, t)",  # the batch axis moves
    ],
)
def test_look_alikes_stay(body):
    model = graph(body, "4,4,4")
    assert lowered(model) == [node.op_type for node in model.graph.node]


def test_double_precision_has_no_kernel():
    text = "g (double[N] x) => (double[N] y) { s = Sigmoid(x) y = Mul(x, s) }"
    result = rewritten(text, [{"x": np.ones(2)}], target="onnxruntime")
    assert result.ops == ["Sigmoid", "Mul"]
