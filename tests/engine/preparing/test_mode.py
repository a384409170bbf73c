import numpy as np
import onnx
import onnx_ir as ir
import pytest

from foldry import FoldryError
from foldry.preparing import prepare
from foldry_schemas.options import Options
from tests.engine.support import parse, run, weight

X = weight(64, 2)
STORED = {"scale": [2.0, 3.0], "bias": [1.0, -1.0], "mean": [0.5, 4.0], "var": [4.0, 9.0]}
DROPOUT = "g (float[64, 2] x) => (float[64, 2] y) { y = Dropout(x) }"


def switched(model, mode, **options):
    result = prepare(ir.from_proto(model), [], Options(mode=mode, **options))
    proto = ir.to_proto(result.model)
    onnx.checker.check_model(proto, full_check=True)
    return proto, result.notes


def normalized(mean, var):
    return (X - mean) / np.sqrt(np.add(var, 1e-5)) * STORED["scale"] + STORED["bias"]


@pytest.mark.parametrize("opset", [7, 9, 14, 15])
def test_batch_norm_goes_to_training_and_back(opset):
    text = """g (float[N, 2] x) => (float[N, 2] y) {
        y = BatchNormalization(x, scale, bias, mean, var)
    }"""
    training, notes = switched(parse(text, opset, **STORED), "training")
    assert notes == ["BatchNormalization was switched to training mode (1)."]
    expected = normalized(X.mean(0), X.var(0))
    np.testing.assert_allclose(run(training, {"x": X})[0], expected, atol=1e-5)
    assert switched(training, "training")[1] == []
    inference, _ = switched(training, "inference")
    expected = normalized(STORED["mean"], STORED["var"])
    np.testing.assert_allclose(run(inference, {"x": X})[0], expected, atol=1e-5)


def test_statistics_that_are_outputs_stay_as_stored_in_inference():
    text = """g (float[N, 2] x) => (float[N, 2] y, float[2] m, float[2] v) {
        y, m, v = BatchNormalization<training_mode = 1>(x, scale, bias, mean, var)
    }"""
    model, _ = switched(parse(text, **STORED), "inference")
    assert [output.name for output in model.graph.output] == ["y", "m", "v"]
    np.testing.assert_array_equal(run(model, {"x": X})[1:], [STORED["mean"], STORED["var"]])


def test_training_does_not_update_a_weight_that_others_read():
    text = """g (float[N, 2] x) => (float[N, 2] z) {
        y = BatchNormalization(x, scale, bias, mean, var)
        z = Add(y, mean)
    }"""
    model, _ = switched(parse(text, **STORED), "training")
    expected = normalized(X.mean(0), X.var(0)) + STORED["mean"]
    np.testing.assert_allclose(run(model, {"x": X})[0], expected, atol=1e-5)


def test_dropout_is_switched_in_a_branch_of_a_function():
    text = """<ir_version: 10, opset_import: ["" : 17, "local" : 1]>
    g (float[64, 2] x, bool c) => (float[64, 2] y) { y = local.f(x, c) }
    <domain: "local", opset_import: ["" : 17]>
    f (x, c) => (y) {
        y = If(c) <
            then_branch = a () => (float[64, 2] t) { t = Dropout(x) },
            else_branch = b () => (float[64, 2] e) { e = Neg(x) }>
    }"""
    feeds = {"x": X, "c": np.array(True)}
    training, _ = switched(parse(text), "training")
    assert (run(training, feeds)[0] == 0).any()
    np.testing.assert_array_equal(run(switched(training, "inference")[0], feeds)[0], X)


def test_an_old_dropout_trains_only_at_a_newer_opset():
    with pytest.raises(FoldryError, match="Add --opset 12"):
        switched(parse(DROPOUT, 10), "training")
    model, _ = switched(parse(DROPOUT, 10), "training", opset=13)
    assert (run(model, {"x": X})[0] == 0).any()
    assert switched(parse(DROPOUT, 10), "inference")[1] == []
