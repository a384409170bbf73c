"""Loops that TensorFlow's converter wrote for Keras layers."""

import importlib

import numpy as np
import onnxruntime
import pytest

from foldry import FoldryError
from tests.engine.foreign.tflite.nets import (
    MODELS,
    assert_same,
    kinds,
    optimized,
    packed,
    run,
    sample,
    unpacked,
)

CircleModel = importlib.import_module("circle_schema.v0_10.circle.Model").ModelT
GRU = -5


def load(name):
    return (MODELS / f"{name}.tflite").read_bytes()


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def only_gru(content, frames):
    """What the file's one GRU computes, in the way of Samsung ONE's kernel."""
    model = CircleModel.InitFromPackedBuf(content, 0)
    [graph] = model.subgraphs
    for buffer in model.buffers:
        if buffer.offset > 1:
            buffer.data = np.frombuffer(content, np.uint8, buffer.size, buffer.offset)
    [op] = [op for op in graph.operators if model.operatorCodes[op.opcodeIndex].builtinCode == GRU]
    tensors = [None if n < 0 else graph.tensors[n] for n in op.inputs[1:]]
    own, own_bias, recurrent, recurrent_bias, state = (
        model.buffers[t.buffer].data.view(np.float32).reshape(t.shape) if t else 0 for t in tensors
    )
    steps = []
    for frame in frames.reshape(graph.tensors[op.inputs[0]].shape):
        xz, xr, xh = np.split(frame @ own.T + own_bias, 3, 1)
        hz, hr, hh = np.split(state @ recurrent.T + recurrent_bias, 3, 1)
        keep = sigmoid(xz + hz)
        steps.append(state := keep * state + (1 - keep) * np.tanh(xh + sigmoid(xr + hr) * hh))
    result = np.stack(steps if op.builtinOptions.returnSequences else steps[-1:])
    assert list(result.shape) == list(graph.tensors[op.outputs[0]].shape)
    return result.reshape(graph.tensors[graph.outputs[0]].shape)


@pytest.mark.parametrize(
    "name", ["bias_last", "bias_seq", "nobias_last", "unrolled", "indexed", "updated_slice"]
)
def test_a_gru_becomes_one_operator(name, tmp_path):
    content = load(f"gru_{name}")
    result, report = optimized(content, tmp_path, to="circle")
    assert {**report.after.operators, "RESHAPE": 0} == {"RESHAPE": 0, "GRU": 1}
    arrays = sample(content)
    assert_same([only_gru(result, *arrays)], run(content, arrays))


def as_onnx(content, folder, arrays):
    model, report = optimized(content, folder, to="onnx")
    session = onnxruntime.InferenceSession(model)
    feeds = {given.name: array for given, array in zip(session.get_inputs(), arrays, strict=True)}
    return session.run(None, feeds), report


@pytest.mark.parametrize(
    ("name", "count", "loops"),
    [("bidirectional", 2, 0), ("stacked", 2, 0), ("initial_state", 2, 0), ("after_lstm", 1, 1)],
)
def test_layers_and_batches_are_read_back_alike(name, count, loops, tmp_path):
    content = load(f"gru_{name}")
    result, report = optimized(content, tmp_path, to="circle")
    assert (report.after.operators["GRU"], report.after.operators.get("WHILE", 0)) == (count, loops)
    assert len(CircleModel.InitFromPackedBuf(result, 0).subgraphs) == 1 + 2 * loops
    arrays = sample(content)
    assert_same(as_onnx(result, tmp_path, arrays)[0], run(content, arrays))


@pytest.mark.parametrize(
    ("name", "to", "reason"),
    [
        ("lstm_last", "circle", "LSTM"),
        ("gru_relu", "circle", "activations"),
        ("gru_reset_before", "circle", "before the product"),
        ("gru_bias_seq", "tflite", "--to circle"),
    ],
)
def test_what_the_format_cannot_express_stays_a_loop(name, to, reason, tmp_path):
    content = load(name)
    result, report = optimized(content, tmp_path, to=to)
    assert report.after.operators == report.before.operators
    assert any(reason in miss.reason for miss in report.near_misses)
    assert (result == content) == (to == "tflite")
    arrays = sample(content)
    results, report = as_onnx(content, tmp_path, arrays)
    assert "Loop" not in report.after.operators
    assert_same(results, run(content, arrays))


def with_constant(content, subgraph, old, new):
    model = unpacked(content)
    [tensor] = [
        tensor
        for tensor in model.subgraphs[subgraph].tensors
        if (data := model.buffers[tensor.buffer].data) is not None
        and not len(tensor.shape)
        and data.tobytes() == old.tobytes()
    ]
    tensor.buffer = len(model.buffers)
    model.buffers.append(type(model.buffers[0])(data=np.frombuffer(new.tobytes(), np.uint8)))
    return packed(model)


@pytest.mark.parametrize(
    ("subgraph", "old", "new", "fused"),
    [
        (1, np.int32(5), np.int32(3), True),  # Fewer steps than frames.
        (0, np.int32(0), np.int32(2), True),  # A later start.
        (1, np.int32(5), np.int32(0), False),  # No step at all.
        (2, np.int32(1), np.int32(2), False),  # Every other frame.
        (2, np.float32(1), np.float32(2), False),  # 2 - z in place of 1 - z.
    ],
)
def test_the_loop_itself_decides(subgraph, old, new, fused, tmp_path):
    content = with_constant(load("gru_bias_last"), subgraph, old, new)
    result, report = optimized(content, tmp_path, to="circle")
    assert ("GRU" in report.after.operators) == fused
    arrays = sample(content)
    assert_same(as_onnx(result, tmp_path, arrays)[0], run(content, arrays))


def test_a_skipped_rule_leaves_the_loop(tmp_path):
    _, report = optimized(load("gru_bias_last"), tmp_path, to="circle", skip=["recurrence"])
    assert report.after.operators["WHILE"] == 1


def test_a_stateful_layer_keeps_its_variable(tmp_path):
    content = load("gru_stateful")
    _, report = optimized(content, tmp_path, to="circle", no_verify=False)
    assert report.after.operators["GRU"] == 1
    for kind in ("CALL_ONCE", "READ_VARIABLE", "ASSIGN_VARIABLE"):
        assert report.after.operators[kind] == kinds(content).count(kind) > 0


def test_the_check_holds_a_fused_file_to_litert(tmp_path):
    result, report = optimized(load("gru_bias_seq"), tmp_path, to="circle", no_verify=False)
    assert report.check.verdict == "verified"
    assert "LiteRT" in report.check.judge
    with pytest.raises(FoldryError, match="TFLite has no GRU operator"):
        optimized(result, tmp_path, to="tflite")


def test_a_quantized_layer_after_the_loop_is_no_obstacle(tmp_path):
    _, report = optimized(load("gru_before_quantized"), tmp_path, to="circle", no_verify=False)
    assert report.after.operators["GRU"] == 1
