import subprocess
import sys
import zipfile

import numpy as np
import onnx
import pytest

from foldry import FoldryError, formats
from foldry.weights import StoredTensor
from tests.engine.support import assert_same, parse, weight


def assert_reads_as(path, model):
    source = formats.read(path)
    assert_same(model, formats.to_proto(source.model), {"x": weight(3, 64)})
    assert source.model.metadata_props == {"labels": "naïve,dog"}
    return source


def test_large_weights_stay_on_disk(model, tmp_path):
    onnx.save(model, tmp_path / "m.onnx")
    source = assert_reads_as(tmp_path / "m.onnx", model)
    assert (source.format, source.external_data) == ("onnx", False)
    assert isinstance(source.model.graph.initializers["w"].const_value, StoredTensor)


@pytest.mark.parametrize("location", ["m.onnx.data", "m.onnx_data"])
def test_external_data(model, save_external, tmp_path, location):
    path = save_external(tmp_path / "m.onnx", location)
    assert assert_reads_as(path, model).external_data
    assert formats.data_files(path) == {location: tmp_path / location}


def test_a_zip_with_the_model_in_a_folder(model, save_external, tmp_path):
    save_external(tmp_path / "m.onnx")
    with zipfile.ZipFile(tmp_path / "m.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("m.onnx", "m.onnx.data"):
            archive.write(tmp_path / name, f"export/{name}")
        archive.writestr("__MACOSX/export/._m.onnx", "litter")
    assert assert_reads_as(tmp_path / "m.zip", model).external_data


def test_a_hugging_face_cache_of_links(model, save_external, tmp_path):
    save_external(tmp_path / "blobs" / "abc")
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    (snapshot / "m.onnx").symlink_to("../blobs/abc")
    (snapshot / "m.onnx.data").symlink_to("../blobs/m.onnx.data")
    assert_reads_as(snapshot / "m.onnx", model)


def test_text_is_known_by_its_content(model, tmp_path):
    (tmp_path / "upload").write_text(onnx.printer.to_text(model))
    assert assert_reads_as(tmp_path / "upload", model).format == "onnxtxt"


def test_a_proto_is_left_as_it_was(model):
    before = model.SerializeToString()
    assert_reads_as(model, model)
    assert model.SerializeToString() == before


def test_nodes_out_of_order_are_sorted():
    source = formats.read(parse("g (float[2] x) => (float[2] y) { y = Neg(a)  a = Abs(x) }"))
    assert [node.op_type for node in source.model.graph] == ["Abs", "Neg"]
    assert "sorted" in source.notes[0]


def test_sparse_weights_become_dense():
    model = parse("g (float[4] x) => (float[4] y) { y = Add(x, w) }")
    values = onnx.numpy_helper.from_array(np.float32([7]), "w")
    indices = onnx.numpy_helper.from_array(np.array([2]))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [4]))
    dense = formats.read(model).model.graph.initializers["w"].const_value
    assert dense.numpy().tolist() == [0, 0, 7, 0]


def test_a_file_that_is_overwritten_meanwhile_is_noticed(model, tmp_path):
    onnx.save(model, tmp_path / "m.onnx")
    source = formats.read(tmp_path / "m.onnx")
    (tmp_path / "m.onnx").write_bytes(bytes(20_000))
    with pytest.raises(FoldryError, match="overwritten"):
        formats.to_proto(source.model)


def test_reading_does_not_import_the_runtime():
    code = "import sys, foldry.formats; print({'onnxruntime', 'psutil'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_an_older_opset_is_read_if_its_operators_have_not_changed():
    model = parse("g (bool[2] x) => (bool[2] y) { y = Not(x) }", opset=1)
    assert formats.read(model).model.opset_imports == {"": 7}
