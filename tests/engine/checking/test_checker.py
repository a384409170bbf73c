import numpy as np
import onnx
import pytest

from foldry import FoldryError, formats
from tests.engine.support import parse, weight

ATTENTION = """g (int64[batch, tokens] ids, int64[batch, tokens] mask) => (float[batch, 8] y)
<float one = {1}, float low = {-1e9}, int64[1] last = {2}, int64[1] middle = {1}> {
    x = Gather(table, ids)
    m = Cast<to = 1>(mask)
    %s
    bias = Mul(off, low)
    column = Unsqueeze(bias, last)
    scores = Add(x, column)
    p = Softmax<axis = 1>(scores)
    weighted = Mul(p, x)
    y = ReduceSum<keepdims = 0>(weighted, middle)
}"""
WRONG_MASKS = {
    "ignored": "off = Sub(m, m)",
    "only right-padded": """flipped = Sub(one, m)  seen = CumSum(flipped, middle)
        off = Min(seen, one)""",
    "never starts masked": """seen = CumSum(m, middle)  begun = Min(seen, one)
        off = Sub(begun, m)""",
    "never all zero": """first = ArgMax<axis = 1>(m)  any = ReduceMax<axes = [1]>(m)
        off = Sub(any, m)""",
    "shared by the batch": """any = ReduceMax<axes = [0]>(m)  zero = Sub(m, m)
        all = Add(any, zero)  off = Sub(one, all)""",
}


def attention(lines="off = Sub(one, m)"):
    return parse(ATTENTION % lines, table=weight(50, 8))


def rows(lines, **weights):
    return parse(f"g (float[n, t] x) => (float[n, t] y) {{ {lines} }}", **weights)


def test_another_spelling_of_a_mask_passes(mismatch):
    assert mismatch(attention(), attention("n = Neg(m)  off = Add(n, one)")) is None


@pytest.mark.parametrize("fault", WRONG_MASKS)
def test_mishandled_masks_are_caught_although_the_sample_is_all_ones(mismatch, fault):
    sample = {"ids": np.array([[1, 2, 3]]), "mask": np.ones((1, 3), np.int64)}
    assert "on generated sample" in mismatch(attention(), attention(WRONG_MASKS[fault]), [sample])


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        pytest.param("y = Relu(x)", "y = Identity(x)", id="negative values"),
        pytest.param("y = Relu(x)", "y = Clip(x, zero, six)", id="large values"),
        pytest.param(
            "m = ReduceMean<axes = [1]>(x)  y = Sub(x, m)",
            "m = ReduceMean(x)  y = Sub(x, m)",
            id="a batch",
        ),
        pytest.param(
            "m = ReduceMean<axes = [1]>(x)  y = Sub(x, m)",
            "s = ReduceSum(x, one)  m = Div(s, six)  y = Sub(x, m)",
            id="another length",
        ),
    ],
)
def test_what_is_right_only_on_the_users_sample_is_caught(mismatch, right, wrong):
    constants = {"zero": 0.0, "six": 6.0, "one": [1]}
    sample = {"x": np.linspace(0.1, 1, 6, dtype=np.float32)[None]}
    found = mismatch(rows(right, **constants), rows(wrong, **constants), [sample])
    assert "on generated sample" in found


def test_reassociation_passes_and_is_reported(checker):
    weights = {"a": weight(64, 96), "b": weight(96, 64)}
    head = "g (float[n, 64] x) => (float[n, 64] y)"
    check = checker(parse(head + "{ h = MatMul(x, a)  y = MatMul(h, b) }", **weights))
    joined = parse(head + "{ y = MatMul(x, c) }", c=weights["a"] @ weights["b"])
    assert check.mismatch(formats.read(joined).model) is None
    report = check.report()
    assert (report.verdict, report.user_samples) == ("verified", 0)
    assert report.generated_samples >= 8
    assert 0 < report.max_error < 1e-5
    assert "generated" in check.notes[0]


def test_a_small_error_is_caught_unless_the_user_allows_it(mismatch):
    original, close = (rows("y = Mul(x, k)", k=k) for k in (1.0, 1.001))
    assert "output 'y' has" in mismatch(original, close)
    assert mismatch(original, close, rtol=2e-3) is None


def test_a_default_that_was_folded_is_caught(mismatch):
    text = "g (float[2] x, float[2] gain = {1, 2}) => (float[2] y) { y = Mul(x, %s) }"
    assert mismatch(parse(text % "gain"), parse(text % "c", c=[1.0, 2.0]))


@pytest.mark.parametrize(
    ("head", "complaint"),
    [
        ("g (float[2, t] x) => (float[n, t] y)", "input 'x' changed"),
        ("g (float[n, t] x, float z) => (float[n, t] y)", "inputs changed"),
        ("g (float[n, t] x) => (float[n, u] y)", "output 'y' changed"),
    ],
)
def test_the_interface_must_stay(mismatch, head, complaint):
    assert complaint in mismatch(rows("y = Relu(x)"), parse(head + "{ y = Relu(x) }"))


def test_metadata_must_stay(mismatch):
    original = rows("y = Relu(x)")
    onnx.helper.set_model_props(original, {"labels": "cat,dog"})
    assert "metadata_props" in mismatch(original, rows("y = Relu(x)"))


def test_an_invalid_graph_is_named_as_such(mismatch):
    assert "invalid" in mismatch(rows("y = Relu(x)"), rows("y = Add(x, k)", k=1))


def test_a_sample_that_the_model_refuses_is_the_users_to_correct(checker):
    sample = {"ids": np.array([[99]]), "mask": np.array([[1]])}
    with pytest.raises(FoldryError, match="does not run on sample 1") as caught:
        checker(attention(), [sample])
    assert caught.value.code == "invalid-inputs"


def test_a_model_that_never_runs_cannot_be_checked(checker):
    model = parse("g (float[3] x) => (float[n] y) { y = Gather(x, at) }", at=[7])
    with pytest.raises(FoldryError, match="--no-verify"):
        checker(model)


@pytest.mark.parametrize("dtype", ["float16", "double", "int32"])
def test_other_types(mismatch, dtype):
    text = f"g ({dtype}[n] x) => ({dtype}[n] y) {{ %s }}"
    original = parse(text % "y = Add(x, x)")
    assert mismatch(original, parse(text % "a = Identity(x)  y = Add(a, x)")) is None
    assert mismatch(original, parse(text % "y = Mul(x, x)"))


def test_types_that_numpy_lacks(mismatch):
    text = "g (float[n] x) => (bfloat16[n] y) { a = %s(x)  y = Cast<to = 16>(a) }"
    assert mismatch(parse(text % "Abs"), parse(text % "Abs")) is None
    assert mismatch(parse(text % "Abs"), parse(text % "Relu"))


def test_sequences_of_maps(mismatch):
    text = """<ir_version: 10, opset_import: ["" : 17, "ai.onnx.ml" : 3]>
    g (float[n, 2] x) => (seq(map(int64, float)) y) {
        p = %s(x)
        y = ai.onnx.ml.ZipMap<classlabels_int64s = [3, 4]>(p)
    }"""
    assert mismatch(parse(text % "Softmax"), parse(text % "Softmax")) is None
    assert "has" in mismatch(parse(text % "Softmax"), parse(text % "Sigmoid"))


def test_closing_removes_the_staged_weights(checker, tmp_path):
    check = checker(rows("m = ReduceMax(w)  y = Add(x, m)", w=weight(100, 100)))
    assert list(tmp_path.iterdir())
    check.close()
    assert not list(tmp_path.iterdir())
