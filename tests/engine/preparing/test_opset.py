import numpy as np
import onnx
import onnx_ir as ir
import pytest

from foldry import FoldryError, formats
from foldry.preparing import prepare
from foldry.preparing.opset import NEWEST_OPSET
from foldry_schemas.options import Options
from tests.engine.support import assert_same, parse, random_feeds, weight


def converted(model, opset):
    result = prepare(formats.read(model).model, [], Options(opset=opset))
    assert result.reference.opset_imports[""] == model.opset_import[0].version
    assert result.model.opset_imports[""] == opset
    after = formats.to_proto(result.model)
    onnx.checker.check_model(after, full_check=True)
    assert (after.graph.input, after.graph.output) == (model.graph.input, model.graph.output)
    for seed in range(3):
        assert_same(model, after, random_feeds(model, seed))
    return after


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("axis", ["", "<axis = 0>", "<axis = 1>", "<axis = -1>"])
@pytest.mark.parametrize(("old", "new"), [(11, 13), (17, 11)])
def test_softmax_keeps_its_axes_across_opset_13(op, axis, old, new):
    converted(
        parse(f"g (float[N, 3, 4] x) => (float[N, 3, 4] y) {{ y = {op}{axis}(x) }}", old), new
    )


@pytest.mark.parametrize("opset", [11, 13, 17, NEWEST_OPSET])
def test_operators_that_only_gained_options_go_down(opset):
    text = """g (float[N, 5] x) => (float[N, 3] y, int64[1] n) {
        same = Identity(x)
        normal = BatchNormalization(same, one, one, one, one)
        left, right = Split<axis = 1, num_outputs = 2>(normal)
        y = Pow(left, two)
        n = Shape<start = -1>(right)
    }"""
    converted(parse(text, 18, one=np.ones(5), two=2.0), opset)


@pytest.mark.parametrize("opset", [11, 13, 21])
def test_bodies_are_converted(opset):
    text = """g (float[N, 3] x, bool c) => (float[N, 3] y) {
        outer = Exp(x)
        y = Loop(trips, "", x) <body = step (int64 i, bool go, float[N, 3] s)
                => (bool on, float[N, 3] next) {
            on = Identity(go)
            next = If(c) <
                then_branch = a () => (float[N, 3] t) {
                    axes = Constant<value = int64[1] {1}>()
                    total = ReduceSum(s, axes)
                    t = Add(total, outer)
                },
                else_branch = b () => (float[N, 3] e) { e = Softmax<axis = 0>(s) }>
        }>
    }"""
    converted(parse(text, 17, trips=2), opset)


def test_functions_weights_and_metadata_survive():
    text = """<ir_version: 8, opset_import: ["" : 13, "local" : 1], producer_name: "me",
        doc_string: "about", metadata_props: ["key" : "value"]>
    g (float[N, 64] x) => (float[rows, 1] y) { y = local.f(x, w) }
    <domain: "local", opset_import: ["" : 13]>
    f (x, w) => (y) {
        product = MatMul(x, w)
        y = ReduceMean<axes = [1]>(product)
    }"""
    after = converted(parse(text, w=weight(64, 64)), 21)
    assert (after.ir_version, after.producer_name, after.doc_string) == (10, "me", "about")
    assert [(entry.key, entry.value) for entry in after.metadata_props] == [("key", "value")]


@pytest.mark.parametrize(
    ("node", "opset", "message"),
    [
        ("Gelu(x)", 17, "Opset 17 has no Gelu. Use --opset 20"),
        ('Pad<mode = "wrap">(x, pads)', 18, "Pad cannot be converted from opset 20 to 18"),
        ("Relu(x)", NEWEST_OPSET + 1, f"cannot load opset {NEWEST_OPSET + 1}"),
    ],
)
def test_an_impossible_opset_is_refused(node, opset, message):
    model = parse(f"g (float[2] x) => (float[M] y) {{ y = {node} }}", 20, pads=[1, 1])
    with pytest.raises(FoldryError, match=message) as refusal:
        prepare(ir.from_proto(model), [], Options(opset=opset))
    assert refusal.value.code == "cannot-comply"
