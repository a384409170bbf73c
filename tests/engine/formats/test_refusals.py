import contextlib
import io
import pickle
import zipfile

import numpy as np
import onnx
import pytest

from foldry import FoldryError, formats
from tests.engine.support import parse

LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return file.getvalue()


def refusal(model):
    with pytest.raises(FoldryError) as caught:
        formats.read(model)
    assert caught.value.code == "invalid-model"
    return caught.value.message


def point_at(path, location):
    proto = onnx.load(path, load_external_data=False)
    proto.graph.initializer[0].external_data[0].value = location
    path.write_bytes(proto.SerializeToString())


NOT_MODELS = {
    "is empty": b"",
    "git lfs pull": LFS,
    "torch.onnx.export": zipped({"model/data.pkl": b""}),
    "PyTorch checkpoint": pickle.dumps({"weight": [1]}, protocol=2),
    "safetensors": b'\x20\0\0\0\0\0\0\0{"w":{}}',
    "web page": b"<!DOCTYPE html><html>",
    "not valid ONNX text": b"g (float[2] x) => (",
    "2 models": zipped({"a.onnx": b"", "b.onnx": b""}),
    "leaves the archive": zipped({"../m.onnx": b""}),
    "damaged zip": zipped({"m.onnx": bytes(100)})[:60],
}


@pytest.mark.parametrize("complaint", NOT_MODELS)
def test_files_that_are_no_model_are_named_for_what_they_are(tmp_path, complaint):
    (tmp_path / "m.onnx").write_bytes(NOT_MODELS[complaint])
    message = refusal(tmp_path / "m.onnx")
    assert message.startswith("'m.onnx' ")
    assert complaint in message


def test_a_missing_file_and_a_folder(tmp_path):
    assert "does not exist" in refusal(tmp_path / "m.onnx")
    assert "is a folder" in refusal(tmp_path)


@pytest.mark.parametrize("kept", [0.01, 0.5, 0.99])
def test_a_truncated_file(model, tmp_path, kept):
    data = model.SerializeToString()
    (tmp_path / "m.onnx").write_bytes(data[: int(len(data) * kept)])
    assert "truncated" in refusal(tmp_path / "m.onnx")


def test_damaged_bytes_never_raise_anything_else(model, tmp_path):
    data, rng, refused = model.SerializeToString(), np.random.default_rng(0), 0
    for _ in range(300):
        damaged = bytearray(data)
        damaged[rng.integers(-130, 130)] = rng.integers(256)
        (tmp_path / "m.onnx").write_bytes(damaged)
        refused += 1
        with contextlib.suppress(FoldryError):
            formats.to_proto(formats.read(tmp_path / "m.onnx").model)
            refused -= 1
    assert refused > 50


@pytest.mark.parametrize(("content", "complaint"), [(bytes(100), "truncated"), (LFS, "Git LFS")])
def test_external_data_that_is_not_whole(save_external, tmp_path, content, complaint):
    path = save_external(tmp_path / "m.onnx")
    (tmp_path / "m.onnx.data").write_bytes(content)
    assert complaint in refusal(path)


def test_external_data_that_is_missing(save_external, tmp_path):
    path = save_external(tmp_path / "m.onnx")
    (tmp_path / "m.onnx.data").unlink()
    assert "'m.onnx.data', which is missing" in refusal(path)
    assert "no folder" in refusal(onnx.load(path, load_external_data=False))


@pytest.mark.parametrize("location", ["../other.data", "a/../../other.data", "{}/other.data"])
def test_a_path_that_leaves_the_folder(save_external, tmp_path, location):
    path = save_external(tmp_path / "inner" / "m.onnx")
    (tmp_path / "other.data").write_bytes(bytes(10_000))
    point_at(path, location.format(tmp_path))
    assert "not a path inside" in refusal(path)


def test_a_link_that_leaves_the_folder(save_external, tmp_path):
    path = save_external(tmp_path / "inner" / "m.onnx")
    (tmp_path / "other.data").write_bytes(bytes(10_000))
    (tmp_path / "inner" / "link").symlink_to(tmp_path / "other.data")
    point_at(path, "link")
    assert "a link that leaves" in refusal(path)


def test_a_path_that_leaves_the_folder_from_a_functions_body(tmp_path):
    model = parse("""<ir_version: 10, opset_import: ["" : 17, "local" : 1]>
    g () => (float[1] y) { y = local.F() }
    <domain: "local", opset_import: ["" : 17]>
    F () => (c) { c = Constant<value = float[1] {1}>() }""")
    tensor = model.functions[0].node[0].attribute[0].t
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="../other.data")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    assert "not a path inside" in refusal(tmp_path / "m.onnx")


@pytest.mark.parametrize(
    ("body", "opset", "complaint"),
    [
        ("y = Neg(z)", 17, "nothing defines"),
        ("y = Neg(x)  y = Abs(x)", 17, "twice"),
        ("y = Neg(a)  a = Abs(y)", 17, "cycle"),
        ("a = Neg(x)", 17, "computes its output"),
        ("y = Add(x, x)", 6, "uses opset 6"),
    ],
)
def test_unsound_graphs(body, opset, complaint):
    assert complaint in refusal(parse(f"g (float[2] x) => (float[2] y) {{ {body} }}", opset))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("g (float[2] x) => (float[2] y) {\n y = Neg(x", "line 2, column"),
        ("g (float[99999999999999999999] x) => (float y) { y = Neg(x) }", "not valid ONNX text"),
    ],
)
def test_text_that_does_not_parse(tmp_path, text, complaint):
    (tmp_path / "m.onnxtxt").write_text(text)
    assert complaint in refusal(tmp_path / "m.onnxtxt")
