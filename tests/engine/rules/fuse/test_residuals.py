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


def skip_norm(results):
    text = f"""<ir_version: 10, opset_import: ["" : 17, "com.microsoft" : 1]>
    g (float[N,3,4] x, float[N,3,4] r) => (float[N,3,4] y, float[?,?,?] z) {{
        {results} = com.microsoft.SkipLayerNormalization(x, r, gain, shift, bias) }}"""
    return parse(text, gain=weight(4), shift=weight(4, seed=1), bias=weight(4, seed=2))


def test_a_skip_normalization_is_split():
    assert rewritten(skip_norm('y, "", "", z')).ops == ["Add", "Sum", "LayerNormalization"]


def test_its_statistics_keep_it_whole():
    assert rewritten(skip_norm("y, z"), feeds=[]).ops == ["SkipLayerNormalization"]
