"""What a file holds besides its operators, and files that are damaged."""

import io
import zipfile
from copy import deepcopy

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from foldry import FoldryError
from foldry.foreign.tflite.program import TfliteProgram
from foldry_schemas.options import Options
from tests.engine.foreign.tflite.nets import (
    MODELS,
    Net,
    assert_same,
    kinds,
    optimized,
    packed,
    rewritten,
    table,
    unpacked,
)


def wasteful():
    n = Net()
    x = n.op("NEG", n.op("NEG", n.input(2, 6)))
    y = n.op("FULLY_CONNECTED", x, n.weights(5, 6), n.weights(5))
    n.finish(n.op("BATCH_MATMUL", y, y, options="BatchMatMul", adjY=True))
    return n


def add_metadata(model, name, content):
    model.metadata = [table("Metadata", name=name, buffer=len(model.buffers))]
    model.buffers.append(table("Buffer", data=np.frombuffer(content, np.uint8)))


def test_metadata_and_associated_files_are_kept(tmp_path):
    n = wasteful()
    add_metadata(n.model, "TFLITE_METADATA", b"about")
    file = io.BytesIO(packed(n.model))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog")
    result = rewritten(file.getvalue(), tmp_path)
    model = unpacked(result)
    assert "NEG" not in kinds(result)
    assert model.buffers[model.metadata[0].buffer].data.tobytes() == b"about"
    assert zipfile.ZipFile(io.BytesIO(result)).read("labels.txt") == b"cat\ndog"
    stored = [buffer.data.tobytes() for buffer in model.buffers if buffer.data is not None]
    assert [result.index(data) % 16 for data in stored] == [0, 0, 0]


def test_metadata_that_numbers_tensors_stops_rewriting(tmp_path):
    n = wasteful()
    add_metadata(n.model, "OfflineMemoryAllocation", bytes(12))
    result, report = optimized(content := packed(n.model), tmp_path)
    assert result == content
    assert "OfflineMemoryAllocation" in " ".join(report.notes)


def test_signatures_go_on_sharing_their_weights(tmp_path):
    n = wasteful()
    n.model.subgraphs.append(deepcopy(n.graph))
    ends = {
        side: [table("TensorMap", name=name, tensorIndex=getattr(n.graph, side)[0])]
        for side, name in (("inputs", "x"), ("outputs", "y"))
    }
    n.model.signatureDefs = [
        table("SignatureDef", signatureKey=key, subgraphIndex=k, **ends)
        for k, key in enumerate("ab")
    ]
    content, x = packed(n.model), n.weights(2, 6)
    result, report = optimized(content, tmp_path, no_verify=False)
    assert "NEG" not in kinds(result)
    assert report.after.weight_bytes == report.before.weight_bytes
    for key in "ab":
        got, expected = (
            Interpreter(model_content=each).get_signature_runner(key)(x=x)["y"]
            for each in (result, content)
        )
        assert_same([got], [expected])


def test_weights_behind_the_flatbuffer_stay_there(tmp_path):
    n, tail = wasteful(), b""
    for buffer in n.model.buffers[1:]:
        vars(buffer).update(offset=4096 + len(tail), size=len(buffer.data))
        tail, buffer.data = tail + buffer.data.tobytes().ljust(256), None
    content = packed(n.model).ljust(4096) + tail
    result = rewritten(content, tmp_path)
    assert [b.size for b in unpacked(result).buffers if b.data is None] == [0, 120, 20]
    with pytest.raises(FoldryError, match="ends before its weights"):
        optimized(content[:4200], tmp_path)


def test_a_custom_operator_passes_through(tmp_path):
    n = wasteful()
    n.graph.outputs = [n.op("CUSTOM", n.graph.outputs[0], n.weights(3))]
    n.model.operatorCodes[-1].customCode = "Mine"
    n.graph.operators[-1].customOptions = np.uint8([1, 2, 3])
    result, report = optimized(packed(n.model), tmp_path, no_verify=False)
    assert [*report.after.operators] == ["FULLY_CONNECTED", "BATCH_MATMUL", "CUSTOM:Mine"]
    assert unpacked(result).subgraphs[0].operators[-1].customOptions.tolist() == [1, 2, 3]
    with pytest.raises(FoldryError, match="Mine"):
        optimized(packed(n.model), tmp_path, to="onnx")


def test_circle_and_back_loses_nothing():
    n = wasteful()
    details = table("BlockwiseQuantization", scales=1, zeroPoints=-1, blockSize=2)
    n.graph.tensors[0].type = 20  # UINT4, which is -1 in Circle.
    n.graph.tensors[0].quantization = table(
        "QuantizationParameters", detailsType=2, details=details
    )
    circle = TfliteProgram(content := packed(n.model), Options(to="circle")).write({})
    assert circle[4:8] == b"CIR0"
    tensor = unpacked(circle).subgraphs[0].tensors[0]
    assert (tensor.type, tensor.quantization.detailsType) == (-1, 3)
    back = TfliteProgram(circle, Options(to="tflite")).write({})
    assert packed(unpacked(back)) == packed(unpacked(content))


@pytest.mark.parametrize(
    ("field", "value", "named"), [("type", 19, "INT2"), ("externalBuffer", 1, "externalBuffer")]
)
def test_what_circle_lacks_is_named(field, value, named, tmp_path):
    n = wasteful()
    setattr(n.graph.tensors[0], field, value)
    with pytest.raises(FoldryError, match=f"Circle has no {named}"):
        optimized(packed(n.model), tmp_path, to="circle")


def test_a_file_that_is_cut_short_is_refused(tmp_path):
    content = (MODELS / "gru_bias_last.tflite").read_bytes()
    for size in range(8, len(content) - 8, 487):
        with pytest.raises(FoldryError, match="damaged"):
            optimized(content[:size], tmp_path)


def test_damage_gives_an_explained_error_or_none():
    content, random, refused = (
        (MODELS / "gru_bias_seq.tflite").read_bytes(),
        np.random.default_rng(0),
        0,
    )
    for _ in range(60):
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[random.integers(8, len(content), 3)] = random.integers(0, 256, 3)
        try:
            TfliteProgram(damaged.tobytes(), Options(to="circle")).write({})
        except FoldryError:
            refused += 1
    assert 0 < refused < 60
