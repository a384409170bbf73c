import numpy as np
import onnx
import pytest

import foldry
from foldry import FoldryError
from tests.engine.support import parse, run, weight

STATIC = """g (float[1, 4] x) => (float[1, 4] y, float[2, 4] twice) <float[1, 4] a> {
    a = Relu(x)  y = Add(a, w)  twice = Concat<axis = 0>(a, a)
}"""


def declared(model, **options):
    result = foldry.optimize(model, no_benchmark=True, **options)
    assert result.report.check.verdict == "verified"
    proto = result.to_proto()
    onnx.checker.check_model(proto, full_check=True)
    ends = [*proto.graph.input, *proto.graph.output]
    dims = {v.name: v.type.tensor_type.shape.dim for v in ends}
    return proto, {n: [d.dim_param or d.dim_value or None for d in own] for n, own in dims.items()}


def test_a_static_batch_becomes_dynamic_and_samples_may_use_it():
    feeds = {"x": weight(3, 4)}
    model, shapes = declared(
        parse(STATIC, w=weight(4)), set_shape={"x": ["batch", 4]}, inputs=feeds
    )
    assert shapes == {"x": ["batch", 4], "y": ["batch", 4], "twice": [None, 4]}
    assert run(model, feeds)[1].shape == (6, 4)


def test_a_static_size_is_overwritten():
    _, shapes = declared(parse(STATIC, w=weight(4)), set_shape={"x": [5, 4]})
    assert shapes == {"x": [5, 4], "y": [5, 4], "twice": [10, 4]}


def test_a_new_name_replaces_the_old_one_everywhere():
    model = parse("g (float[N, 4] a, float[N, 1] b) => (float[N, 4] y) { y = Mul(a, b) }")
    _, shapes = declared(model, set_shape={"a": ["rows", 4]})
    assert shapes == {"a": ["rows", 4], "b": ["rows", 1], "y": ["rows", 4]}


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ({"z": [1]}, "the inputs are 'x'"),
        ({"x": [4]}, "keep the rank"),
        ({"x": ["batch", 4]}, r"does not run with 'x' as \[2, 4\]"),
        ({"x": [2, 4]}, "holds the old ones"),
    ],
)
def test_an_impossible_shape_is_refused(shape, message):
    text = "g (float[1, 4] x) => (float[1, 2] y) { row = Reshape(x, s)  y = Gemm(row, w) }"
    model = parse(text, s=[1, -1], w=weight(4, 2))
    with pytest.raises(FoldryError, match=message):
        foldry.optimize(model, set_shape=shape, no_verify=True)


def test_outputs_are_dropped_by_name_but_not_all():
    model = parse(STATIC, w=weight(4))
    assert list(declared(model, drop_outputs=["y"])[1]) == ["x", "twice"]
    with pytest.raises(FoldryError, match="must leave an output"):
        foldry.optimize(model, drop_outputs=["y", "twice"])


def test_weights_go_to_a_file_of_their_own_and_back(tmp_path):
    w = weight(64, 64)
    model = parse("g (float[1, 64] x) => (float[1, 64] y) { y = MatMul(x, w) }", w=w)
    split = foldry.optimize(model, external_data=True, no_benchmark=True).save(tmp_path / "a.onnx")
    assert [file.name for file in split] == ["a.onnx", "a.onnx.data"]
    [whole] = foldry.optimize(split[0], single_file=True, no_benchmark=True).save(
        tmp_path / "b.onnx"
    )
    stored = onnx.load(whole, load_external_data=False).graph.initializer[0]
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(stored), w)
