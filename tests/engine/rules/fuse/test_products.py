import numpy as np
import pytest

from tests.engine.support import parse, rewritten, weight


@pytest.mark.parametrize("opset", [7, 13])
@pytest.mark.parametrize("bias", [(), (3,), (1, 3), (2, 1), (2, 3)])
@pytest.mark.parametrize("operands", ["m, b", "b, m"])
def test_bias(opset, bias, operands):
    text = f"""g (float[2,4] x, float[4,3] w) => (float[2,3] y) {{
        m = MatMul(x, w) y = Add({operands}) }}"""
    assert rewritten(parse(text, opset, b=weight(*bias))).ops == ["Gemm"]


def test_the_activation_follows_the_whole_reduction():
    text = """g (float[N,4] x) => (float[N,3] y) {
        m = MatMul(x, w) a = Add(m, b) low = Max(zero, a) y = Min(low, one) }"""
    model = parse(text, w=weight(4, 3), b=weight(3), zero=0.0, one=1.0)
    assert rewritten(model).ops == ["Gemm", "Clip"]


@pytest.mark.parametrize("call", ["MatMul(s, t)", "Gemm<transA=1, alpha=2.0>(s, t)"])
def test_transposes(call):
    text = f"""g (float[3,3] a, float[N,3] b) => (float[3,N] y) {{
        s = Transpose(a) t = Transpose<perm=[1,0]>(b) y = {call} }}"""
    assert rewritten(text).ops == ["Gemm"]


@pytest.mark.parametrize(
    "signature",
    [
        "(float[2,4] x, float[4,1] w, float[3] b) => (float[2,3] y)",  # Gemm cannot widen
        "(float[N,4] x, float[4,3] w, float[M,1,3] b) => (float[M,N,3] y)",  # nor add an axis
        "(float[5,2,4] x, float[4,3] w, float[3] b) => (float[5,2,3] y)",  # it has no batches
        "(int32[2,4] x, int32[4,3] w, int32[3] b) => (int32[2,3] y)",  # nor an integer kernel
        "(float[2,4] x, float[4,3] w, float[3] b) => (float[2,3] y, float[2,3] m)",  # m is needed
    ],
)
def test_look_alikes_stay(signature):
    assert rewritten(f"g {signature} {{ m = MatMul(x, w) y = Add(m, b) }}").ops == ["MatMul", "Add"]


def test_a_transposed_addend_stays():
    # Gemm has no flag for its third operand.
    text = "g (float[2,2] x, float[2,2] c) => (float[2,2] y) { t = Transpose(c) y = Gemm(x, x, t) }"
    assert rewritten(text).ops == ["Transpose", "Gemm"]


@pytest.mark.parametrize("conv", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize(
    ("bias", "fused"),
    [("3,1", True), ("1,3,1", True), ("3", False)],  # the last runs along the width
)
def test_conv_bias_that_is_an_input(conv, bias, fused):
    text = f"""g (float[N,3,3] x, float[3,3,1] w, float[{bias}] b) => (float[N,3,3] y) {{
        c = {conv}(x, w) y = Add(b, c) }}"""
    assert ("Add" not in rewritten(text).ops) == fused


def test_inside_a_branch_with_outer_weights():
    text = """g (bool c, float[N,4] x) => (float[N,3] y) {
        y = If(c) <
            then_branch = t () => (float[N,3] r) { m = MatMul(x, w) a = Add(m, b) r = Mul(a, b) },
            else_branch = e () => (float[N,3] s) { s = MatMul(x, v) }> }"""
    model = parse(text, w=weight(4, 3), v=weight(4, 3, seed=1), b=weight(3))
    feeds = [{"c": np.array(True), "x": weight(2, 4)}]
    assert rewritten(model, feeds).counts == {"If": 1, "Gemm": 1, "MatMul": 1}
