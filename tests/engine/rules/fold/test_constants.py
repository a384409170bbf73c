import numpy as np
import pytest

from tests.engine.rules.fold.cases import graph
from tests.engine.support import parse, rewritten, weight

W = weight(64, 64)


def folded(body, feeds=None, **weights):
    model = graph(f"{body}; y = Add(x, c)", "float[1,1] x", "float[?,?]", **weights)
    result = rewritten(model, feeds, passes=["fold"])
    assert result.model.ByteSize() <= model.ByteSize() + 128
    return result.ops[:-1]


@pytest.mark.parametrize(
    "body",
    [
        "a = Transpose(w); b = Erf(a); c = Softmax(b)",
        "c, indices = TopK(w, [3])",
        "a, b = Split(w); c = Mul(a, b)",
        "a = Tile(w, [8, 1]); c = ReduceSum(a, [0])",
        "a = Constant<value_floats = [1.0, 2.0]>(); c = Sqrt(a)",
        "c = If(yes) <then_branch = t () => (float[?,?] a) { a = Neg(w) },"
        " else_branch = e () => (float[?,?] b) { b = Abs(x) }>",
    ],
)
def test_an_operator_on_constants_is_computed(body):
    assert folded(body, w=W) == []


@pytest.mark.parametrize(
    ("body", "left"),
    [
        pytest.param("c = Tile(w, [2, 1])", "Tile", id="larger than its operand"),
        pytest.param("c = MatMul(column, row)", "MatMul", id="an outer product"),
        pytest.param("c = Cast<to = 1>(small)", "Cast", id="stored narrow"),
        pytest.param("c = DequantizeLinear(small, one)", "DequantizeLinear", id="quantized"),
        pytest.param("a = Neg(w); b = Mul(x, w); c = Mul(a, b)", "Neg Mul Mul", id="read twice"),
    ],
)
def test_the_file_never_grows(body, left):
    stored = {"w": W, "column": weight(64, 1), "row": weight(1, 64), "small": W.astype(np.int8)}
    assert folded(body, **{k: v for k, v in stored.items() if k in body}) == left.split()


def test_random_numbers_are_drawn_at_each_run():
    assert folded("c = RandomNormalLike(w)", feeds=[], w=W) == ["RandomNormalLike"]


def test_an_operator_that_fails_is_left_to_fail():
    assert folded("c = Gather(w, [64])", feeds=[], w=W) == ["Gather"]


@pytest.mark.parametrize("name", ["Div", "Mod"])
@pytest.mark.parametrize("divisor", [0, -1])
def test_a_division_that_traps_is_not_run(name, divisor):
    model = graph(f"y = {name}([{-(2**63)}], [{divisor}])", "", "int64[1]")
    assert rewritten(model, feeds=[]).ops == [name]


@pytest.mark.parametrize(("other", "count"), [(W, 1), (np.where(W[-1, -1] == W, 0, W), 2)])
def test_weights_are_shared_only_if_equal_to_the_end(other, count):
    model = graph("a = Mul(x, v); y = Sub(a, w)", "float[1,1] x", "float[?,?]", v=other, w=W)
    assert len(rewritten(model).model.graph.initializer) == count


@pytest.mark.parametrize(
    ("call", "result"), [("StringConcat(a, b)", "string"), ("Cast<to = 1>(b)", "float")]
)
def test_strings_are_folded_as_text(call, result):
    texts = {"a": np.array(["é", ""], object), "b": np.array(["1", "2.5"], object)}
    model = graph(f"y = {call}", "", f"{result}[2]", opset=20, **texts)
    assert rewritten(model).ops == ["Identity"]


def test_a_branch_that_a_static_size_decides_is_inlined():
    body = """s = Shape<start = 2>(x); c = Equal(s, [6])
        y = If(c) <then_branch = t () => (float[?,?,?] a) { a = Neg(x) },
                   else_branch = e () => (float[?,?,?] b) { b = Abs(x) }>"""
    assert rewritten(graph(body)).ops == ["Neg"]
    # The first dimension is dynamic, so either branch may run.
    assert "If" in rewritten(graph(body.replace("start = 2", "end = 1"))).ops


def test_each_call_of_a_function_gets_its_own_attributes():
    text = """<ir_version: 10, opset_import: ["" : 17, "local" : 1]>
    g (float[N] x) => (float[N] y) {
        a = local.Leak<slope = 0.5>(x)
        y = local.Leak(a)
    }
    <domain: "local", opset_import: ["" : 17]>
    Leak<slope: float = 0.25>(v) => (r) { r = LeakyRelu<alpha: float = @slope>(v) }"""
    result = rewritten(parse(text))
    assert [node.attribute[0].f for node in result.model.graph.node] == [0.5, 0.25]
    assert not result.model.functions


def test_a_chain_on_float16_is_not_rounded_on_the_way():
    """Rounded, 1 + exp(-10) would be 1, and 300 * 300 infinite."""
    model = parse(
        """g (float16[2] x) => (float16[2] y, float16[2] z) {
            a = Exp(w)  b = Add(a, one)  c = Log(b)  y = Div(x, c)
            d = Pow(large, two)  e = Sqrt(d)  z = Div(x, e)
        }""",
        **{k: np.float16(v) for k, v in {"w": -10, "one": 1, "large": 300, "two": 2}.items()},
    )
    assert len(rewritten(model, passes=["fold"]).ops) == 2


def test_an_output_whose_type_has_no_identity_keeps_its_operator():
    model = parse("g () => (float8e8m0[2] y) { y = Cast<to = 24>(w) }", opset=25, w=[1.0, 4.0])
    model.ir_version = 12
    assert rewritten(model, feeds=[]).ops == ["Cast"]


def test_a_constant_that_overflows_only_in_float16_is_not_stored():
    text = "g (float16[2] x) => (float16[2] y) { large = Pow(w, two)  y = Div(x, large) }"
    assert "Pow" in rewritten(parse(text, w=np.float16(300), two=np.float16(2))).ops
