import numpy as np
import pytest

from tests.engine.support import parse, rewritten, weight


def batch_norm(dims, outputs="y", attributes="", opset=15, dtype="float", channels=(3,)):
    sizes = ", ".join(map(str, channels))
    extra = "".join(f", {dtype}[{sizes}] {name}" for name in outputs.split(", ")[1:])
    text = f"""g ({dtype}[{dims}] x) => ({dtype}[{dims}] y{extra}) {{
        {outputs} = BatchNormalization{attributes}(x, scale, bias, mean, var)
    }}"""
    names = ("scale", "bias", "mean", "var")
    stored = {name: np.abs(weight(*channels, seed=seed)) for seed, name in enumerate(names)}
    if dtype == "float16":
        stored = {name: array.astype(np.float16) for name, array in stored.items()}
    return parse(text, opset, **stored)


def layer_norm(outputs="y", declared=""):
    text = f"""g (float[N, 3, 4] x) => (float[N, 3, 4] y{declared}) {{
        {outputs} = LayerNormalization<axis = 1, epsilon = 0.1>(x, scale, bias)
    }}"""
    return parse(text, scale=weight(3, 4), bias=weight(3, 4, seed=1))


@pytest.mark.parametrize("opset", [7, 9, 15])
@pytest.mark.parametrize("dims", ["N, 3", "N, 3, L", "N, 3, 2, W"])
def test_inference_is_a_product_and_a_sum(dims, opset):
    model = batch_norm(dims, attributes="<epsilon = 0.25>", opset=opset)
    assert rewritten(model, decompose=True).ops == ["Mul", "Add"]


def test_old_statistics_for_each_position():
    model = batch_norm("N, 3, 2", attributes="<spatial = 0>", opset=7, channels=(3, 2))
    assert rewritten(model, decompose=True).ops == ["Mul", "Add"]


@pytest.mark.parametrize("opset", [14, 18])
@pytest.mark.parametrize("dims", ["8, 3", "N, 3, 5, W"])
def test_training_updates_the_moving_statistics(dims, opset):
    attributes = "<training_mode = 1, momentum = 0.75, epsilon = 0.01>"
    result = rewritten(batch_norm(dims, "y, m, v", attributes, opset), decompose=True)
    assert result.counts["ReduceMean"] == 2
    assert "BatchNormalization" not in result.ops


def test_float16_squares_do_not_overflow():
    model = batch_norm("8, 3", "y, m, v", "<training_mode = 1>", dtype="float16")
    feeds = [{"x": (weight(8, 3) * 300).astype(np.float16)}]
    assert "BatchNormalization" not in rewritten(model, feeds, decompose=True).ops


def test_a_saved_variance_is_left_alone():
    # ONNX Runtime gives the inverse deviation there, and the standard the variance.
    result = rewritten(batch_norm("8, 3", "y, m, v, sm, sv", opset=9), decompose=True)
    assert result.ops == ["BatchNormalization"]
    assert "saved variance" in result.reasons("decompose")


def test_nothing_is_decomposed_unasked():
    assert rewritten(batch_norm("N, 3")).ops == ["BatchNormalization"]


@pytest.mark.parametrize(
    "options", [{"decompose": True, "mode": "training"}, {"passes": ["decompose.layer-norm"]}]
)
def test_layer_norm_in_training_or_by_name(options):
    model = layer_norm("y, m, r", ", float[N, 1, 1] m, float[N, 1, 1] r")
    assert rewritten(model, **options).applied["decompose.layer-norm"] == 1


@pytest.mark.parametrize("options", [{"decompose": True}, {"passes": ["decompose"]}])
def test_layer_norm_stays_for_inference(options):
    # Spelled out, it is slower.
    assert rewritten(layer_norm(), **options).ops == ["LayerNormalization"]


def test_statistics_in_training_are_not_merged_with_equal_weights():
    text = """g (float[8, 3] x) => (float[8, 3] y) {
        y, m, v = BatchNormalization<training_mode = 1>(x, scale, bias, mean, var)
    }"""
    model = parse(text, scale=np.ones(3), bias=np.zeros(3), mean=np.zeros(3), var=np.ones(3))
    assert len(rewritten(model).model.graph.initializer) == 4
