import numpy as np
import onnx
import pytest

from foldry import FoldryError
from tests.engine.support import parse, rewritten, weight

EVERYTHING = {schema.name for schema in onnx.defs.get_all_schemas()}
PRIMITIVES = ["Add", "Mul", "Div", "Max", "Exp", "Sqrt", "Erf", "MatMul", "ReduceSum", "ReduceMax"]
PRIMITIVES += ["Reshape", "Transpose", "Slice", "Where", "Less"]
EDGES = np.array([np.nan, -np.inf, -1e4, -2.5, -0.0, 0.0, 1e-3, 2.5, 1e4, np.inf], np.float32)


def lowered(model, allowed, feeds=None):
    result = rewritten(model, feeds, allow_ops=list(allowed))
    assert set(result.counts) <= set(allowed)
    return result


@pytest.mark.parametrize(
    "call",
    [
        "Abs(x)",
        "Add(x,z)",
        "Ceil(x)",
        "Clip(x,low,high)",
        "Clip(x,low)",
        "Floor(x)",
        "LeakyRelu(x)",
        "Max(x,z)",
        "Mean(x,z)",
        "Min(x,z)",
        "Neg(x)",
        "Pow(x,high)",
        "Reciprocal(x)",
        "Relu(x)",
        "Sigmoid(x)",
        "Softplus(x)",
        "Sqrt(x)",
        "Sub(x,z)",
        "Sum(x,z,x)",
        "Tanh(x)",
        "Div(x,z)",
    ],
)
def test_identities_hold_at_the_edges(call):
    text = f"g (float[N] x, float[N] z) => (float[N] y) {{ y = {call} }}"
    model, name = parse(text, low=-1.0, high=3.0), call.partition("(")[0]
    pairs = {"x": np.repeat(EDGES, len(EDGES)), "z": np.tile(EDGES, len(EDGES))}
    tame = {"x": weight(20), "z": weight(20, seed=1)}
    lowered(model, EVERYTHING - {name}, [pairs, tame])


@pytest.mark.parametrize(
    ("opset", "call", "dims"),
    [
        (11, "Softmax<axis = 1>(x)", "N, 4, 4"),
        (13, "Softmax<axis = 1>(x)", "N, 4, 4"),
        (9, "Clip<min = -0.5>(x)", "N, 4, 4"),
        (9, "PRelu(x, row)", "N, 4, 4"),
        (13, "Flatten(x)", "N, 16"),
        (13, "GlobalAveragePool(x)", "N, 4, 1"),
        (13, "InstanceNormalization(x, row, row)", "N, 4, 4"),
        (13, "ReduceL2<axes = [-1], keepdims = 0>(x)", "N, 4"),
        (13, "HardSigmoid<alpha = 0.5>(x)", "N, 4, 4"),
        (13, "Elu(x)", "N, 4, 4"),
        (14, "HardSwish(x)", "N, 4, 4"),
        (17, "LayerNormalization(x, row)", "N, 4, 4"),
        (20, "Gelu(x)", "N, 4, 4"),
        (20, 'Gelu<approximate = "tanh">(x)', "N, 4, 4"),
        (23, "RMSNormalization(x, row)", "N, 4, 4"),
    ],
)
def test_operators_end_in_primitives(opset, call, dims):
    text = f"g (float[N, 4, 4] x) => (float[{dims}] y) {{ y = {call} }}"
    lowered(parse(text, opset, row=weight(4)), PRIMITIVES)


def test_a_definition_that_depends_on_its_operands():
    text = "g (float[1, 2, 3, 4] q, float[1, 2, 3, 4] k) => (float[1, 2, 3, 4] y) "
    model = parse(text + "{ y = Attention(q, k, k) }", 23)
    assert lowered(model, EVERYTHING - {"Attention"}).counts["MatMul"] == 2


def test_gemm_is_not_fused_back():
    text = """g (float[N, 3] x) => (float[N, 2] y) {
        y = Gemm<transB = 1, alpha = 0.5, beta = 2.0>(x, w, b)
    }"""
    result = lowered(parse(text, w=weight(2, 3), b=weight(2)), ["MatMul", "Mul", "Add"])
    assert result.applied["decompose.to-allowed"] == 1


@pytest.mark.parametrize(
    ("allowed", "route"), [(["Max"], "Max"), (["Clip"], "Clip"), (["Greater", "Where"], "Where")]
)
def test_the_route_ends_in_what_is_allowed(allowed, route):
    assert lowered("g (float[N] x) => (float[N] y) { y = Relu(x) }", allowed).ops[-1] == route


def test_a_mean_over_a_dynamic_axis_and_a_split():
    text = """g (float[N, 6] x) => (float[1, 3] a, float[1, 3] b) {
        mean = ReduceMean<axes = [0]>(x)
        a, b = Split<axis = 1>(mean)
    }"""
    lowered(text, ["ReduceSum", "Div", "Shape", "Gather", "Cast", "Max", "Slice"])


def test_bodies_are_lowered():
    text = """g (bool c, float[N] x) => (float[N] y) {
        y = If(c) <
            then_branch = a () => (float[N] t) { t = Relu(x) },
            else_branch = b () => (float[N] e) { e = Neg(x) }>
    }"""
    lowered(text, ["If", "Max", "Mul"])


def test_an_allowed_operator_is_left_alone():
    assert lowered("g (float[N] x) => (float[N] y) { y = Relu(x) }", ["Relu", "Max"]).ops == [
        "Relu"
    ]


@pytest.mark.parametrize(
    ("dtype", "call", "message"),
    [
        ("float", "Sin(x)", r"Sin \(1, as at 'y'\): it has no definition"),
        ("float", "Bernoulli(x)", "Bernoulli .* other random numbers"),
        # Sub and Neg are spelled in each other.
        ("float", "Sub(x, z)", "Sub .* it needs Neg"),
        # The reciprocal of an integer would be truncated.
        ("int32", "Div(x, z)", "Div .* only for floats"),
    ],
)
def test_what_cannot_be_decomposed_is_named(dtype, call, message):
    text = f"g ({dtype}[N] x, {dtype}[N] z) => ({dtype}[N] y) {{ y = {call} }}"
    with pytest.raises(FoldryError, match=message) as refusal:
        rewritten(text, allow_ops=["Add", "Reciprocal"])
    assert refusal.value.code == "cannot-comply"
