import numpy as np
import onnx
import pytest

import foldry
from foldry_schemas.errors import FoldryError
from tests.engine.support import parse, rewritten, weight

CHAINS = """g (float[N,4] x) => (float[N,4] y) {
    a = Transpose(x)
    b = Transpose(a)
    c = Neg(b)
    d = Neg(c)
    y = Tanh(d)
}"""


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ({}, ["Tanh"]),
        ({"passes": ["fold"]}, ["Tanh"]),
        ({"passes": ["fold.transpose-chain"]}, ["Neg", "Neg", "Tanh"]),
        ({"passes": ["fuse"]}, ["Transpose", "Transpose", "Neg", "Neg", "Tanh"]),
        ({"skip": ["fold.repeated-operator"]}, ["Neg", "Neg", "Tanh"]),
        ({"skip": ["fold"]}, ["Transpose", "Transpose", "Neg", "Neg", "Tanh"]),
    ],
)
def test_passes_are_chosen_by_family_or_name(options, left):
    assert rewritten(CHAINS, **options).ops == left


def test_a_misspelled_pass_gets_a_suggestion():
    with pytest.raises(FoldryError, match=r"did you mean 'fold\.splat'"):
        foldry.optimize(parse(CHAINS), skip=["fold.splatt"])


def test_checking_does_not_change_the_bytes(tmp_path):
    for name, no_verify in [("a.onnx", False), ("b.onnx", False), ("c.onnx", True)]:
        foldry.optimize(parse(CHAINS), no_benchmark=True, no_verify=no_verify).save(tmp_path / name)
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1


def test_the_given_proto_is_not_changed():
    model = parse(CHAINS)
    rewritten(model)
    assert model == parse(CHAINS)


def test_the_interface_and_the_metadata_are_kept():
    model = parse(
        """g (float[batch,4] x, float[2] unread) => (float[batch,4] same, float[4] fixed,
                                                     float[batch,4] one, float[batch,4] two) {
            same = Identity(x)
            fixed = Neg(w)
            one = Tanh(x)
            two = Tanh(x)
        }""",
        w=weight(4),
    )
    model.producer_name, model.doc_string, model.model_version = "maker", "About it.", 3
    model.graph.output[3].doc_string = "The second."
    onnx.helper.set_model_props(model, {"labels": "cat, dog"})
    after = rewritten(model).model
    assert (after.graph.input, after.graph.output) == (model.graph.input, model.graph.output)
    for field in ("producer_name", "doc_string", "model_version", "metadata_props", "opset_import"):
        assert getattr(after, field) == getattr(model, field)


def test_a_model_from_before_initializers_stood_alone_stays_valid():
    text = """<ir_version: 3, opset_import: ["" : 7]>
    g (float[2] x, float[2] w = {1, 2}) => (float[2] y) {
        c = Constant<value = float[2] {3, 4}>()
        d = Neg(c)
        e = Mul(x, d)
        y = Add(e, w)
    }"""
    assert "Neg" not in rewritten(text, feeds=[{"x": weight(2)}]).ops


def test_an_unknown_operator_is_rewritten_around():
    text = """<ir_version: 10, opset_import: ["" : 17, "acme" : 1]>
    g (float[N,4] x) => (float[N,4] y) <float[N,4] c, float[N,4] d> {
        a = Neg(x)
        b = Neg(a)
        c = acme.Mystery<level = 3>(b)
        d = acme.Mystery<level = 3>(b)
        e = Identity(d)
        y = Add(c, e)
    }"""
    result = foldry.optimize(parse(text), no_benchmark=True)
    # The two stay apart: nothing says that they give the same result.
    assert result.report.after.operators == {"acme.Mystery": 2, "Add": 1}
    assert result.report.check.verdict == "verified-in-regions"


def test_weights_that_are_inputs_fold_only_when_frozen():
    text = "g (float[2] x, float[2] w = {1, 2}) => (float[2] y) { v = Neg(w)  y = Mul(x, v) }"
    kept = foldry.optimize(parse(text), no_benchmark=True)
    assert kept.report.after.nodes == 2
    assert "--freeze-weights" in " ".join(kept.report.notes)
    frozen = foldry.optimize(parse(text), no_benchmark=True, freeze_weights=True).to_proto().graph
    assert ([v.name for v in frozen.input], len(frozen.node)) == (["x"], 1)


@pytest.mark.parametrize(
    "graph",
    [
        """g (string[N] x) => (float[N,2] y) {
            y = ai.onnx.ml.OneHotEncoder<cats_strings=["red", "blue"], zeros=0>(x) }""",
        """g (map(string, float) x) => (float[1,2] y) {
            y = ai.onnx.ml.DictVectorizer<string_vocabulary=["a", "b"]>(x) }""",
    ],
)
def test_encoders_are_checked_on_their_own_categories(graph):
    model = parse(f'<ir_version: 8, opset_import: ["": 17, "ai.onnx.ml": 3]> {graph}')
    assert foldry.optimize(model).report.check.verdict == "verified"


def test_equal_pieces_of_a_weight_are_still_joined():
    text = "g (float[128] x) => (float[128] y) { w = Concat<axis=0>(a, b, c, d)  y = Mul(x, w) }"
    model = parse(text, **dict.fromkeys("abcd", np.arange(32.0)))
    assert foldry.optimize(model, no_benchmark=True).report.after.operators == {"Mul": 1}
