import onnx

from foldry.runtime import ort
from tests.engine.support import parse, rewritten, weight


def graph(addend="r"):
    text = f"""g (float[N,3,4] x, float[N,3,4] r) => (float[N,3,4] y) {{
        a = Add(x, {addend}) y = LayerNormalization(a, gain, bias) }}"""
    return parse(text, gain=weight(4), bias=weight(4, seed=1))


def loaded_operators(model, path):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    ort.InferenceSession(model.SerializeToString(), options)
    return [node.op_type for node in onnx.load(path).graph.node]


def test_the_runtime_no_longer_fuses_the_residual(tmp_path):
    path = tmp_path / "loaded.onnx"
    assert loaded_operators(graph(), path) == ["SkipLayerNormalization"]
    assert loaded_operators(rewritten(graph()).model, path) == ["Sum", "LayerNormalization"]


def test_a_bias_is_no_residual():
    assert rewritten(graph("bias")).ops == ["Add", "LayerNormalization"]
