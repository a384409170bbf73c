import zipfile

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from foldry import FoldryError, formats
from foldry.formats.onnx import binary
from tests.engine.support import assert_same, parse, weight


def names(paths):
    return sorted(path.name for path in paths)


@pytest.mark.parametrize(
    ("name", "options", "files"),
    [
        ("out.onnx", {}, ["out.onnx"]),
        ("out.onnx", {"external_data": True}, ["out.onnx", "out.onnx.data"]),
        ("out.onnxtxt", {"format": "onnxtxt"}, ["out.onnxtxt"]),
    ],
)
@pytest.mark.filterwarnings("ignore:The onnxtxt format")
def test_onnx_loads_what_was_written(model, save_external, tmp_path, name, options, files):
    source = formats.read(save_external(tmp_path / "in" / "m.onnx"))
    assert names(formats.write(source.model, tmp_path / name, **options)) == files
    assert names(tmp_path.iterdir()) == ["in", *files]
    written = onnx.load(tmp_path / name)
    onnx.checker.check_model(written, full_check=True)
    assert_same(model, written, {"x": weight(2, 64)})
    assert written.metadata_props == model.metadata_props


def test_a_zip_holds_the_model_and_its_data_and_repeats(model, tmp_path):
    path, contents = tmp_path / "out.zip", set()
    for _ in range(2):
        formats.write(formats.read(model).model, path, external_data=True)
        contents.add(path.read_bytes())
    assert len(contents) == 1
    with zipfile.ZipFile(path) as archive:
        assert archive.namelist() == ["out.onnx", "out.onnx.data"]


def test_a_model_above_the_limit_of_one_file_gets_external_data(model, tmp_path, monkeypatch):
    monkeypatch.setattr(binary, "MAX_FILE_BYTES", 5000)
    written = formats.write(formats.read(model).model, tmp_path / "out.onnx")
    assert names(written) == ["out.onnx", "out.onnx.data"]
    assert_same(model, onnx.load(written[0]), {"x": weight(2, 64)})


def test_writing_over_the_input(model, save_external, tmp_path):
    path = save_external(tmp_path / "m.onnx")
    formats.write(formats.read(path).model, path, external_data=True)
    assert_same(model, onnx.load(path), {"x": weight(2, 64)})


def test_the_inputs_data_is_not_overwritten_by_another_output(save_external, tmp_path):
    source = formats.read(save_external(tmp_path / "m.onnx", "out.onnx.data"))
    with pytest.raises(FoldryError, match="holds the weights of"):
        formats.write(source.model, tmp_path / "out.onnx", external_data=True)


def test_a_failure_leaves_no_partial_output(save_external, tmp_path):
    source = formats.read(save_external(tmp_path / "in" / "m.onnx"))
    (tmp_path / "in" / "m.onnx.data").write_bytes(b"")
    with pytest.raises(FoldryError):
        formats.write(source.model, tmp_path / "out.onnx", external_data=True)
    assert names(tmp_path.iterdir()) == ["in"]


def test_a_folder_that_does_not_exist(model, tmp_path):
    with pytest.raises(FoldryError, match="Cannot write"):
        formats.write(formats.read(model).model, tmp_path / "nowhere" / "out.onnx")


@pytest.mark.parametrize("dtype", ["FLOAT16", "BFLOAT16", "INT4", "INT64", "BOOL", "FLOAT8E4M3FN"])
def test_weights_of_every_width_keep_their_values(tmp_path, dtype):
    array = np.random.default_rng(0).integers(0, 7, 9001).astype(ir.DataType[dtype].numpy())
    text = f"g () => ({dtype.lower()}[9001] y) {{ y = Identity(w) }}"
    onnx.save(parse(text, 21, w=array), tmp_path / "m.onnx")
    model = formats.read(tmp_path / "m.onnx").model
    formats.write(model, tmp_path / "out.onnx")
    written = onnx.numpy_helper.to_array(onnx.load(tmp_path / "out.onnx").graph.initializer[0])
    for values in (model.graph.initializers["w"].const_value.numpy(), written):
        np.testing.assert_array_equal(values.astype(int), array.astype(int))


def test_text_keeps_every_bit_and_unusual_names(tmp_path):
    values = np.float32([0.1, -0.0, 1e-45, 3.4028235e38, np.inf, -np.inf, np.nan])
    text = 'g (float[7] "in/put:0") => (float[7] y) { y = Add("in/put:0", w) }'
    path = tmp_path / "out.onnxtxt"
    formats.write(formats.read(parse(text, w=values)).model, path, format="onnxtxt")
    graph = formats.read(path).model.graph
    assert graph.inputs[0].name == "in/put:0"
    assert graph.initializers["w"].const_value.tobytes() == values.tobytes()


@pytest.mark.parametrize("dtype", ["FLOAT16", "BFLOAT16", "DOUBLE", "UINT8", "BOOL"])
def test_text_keeps_weights_of_other_types(tmp_path, dtype):
    array = (np.arange(5) * 1.3).astype(ir.DataType[dtype].numpy())
    model = parse(f"g () => ({dtype.lower()}[5] y) {{ y = Identity(w) }}", 21)
    model.graph.initializer.append(onnx.numpy_helper.from_array(array, "w"))
    formats.write(formats.read(model).model, tmp_path / "out.onnxtxt", format="onnxtxt")
    written = formats.read(tmp_path / "out.onnxtxt").model.graph.initializers["w"].const_value
    assert written.numpy().astype(float).tolist() == array.astype(float).tolist()


def test_what_text_cannot_hold_is_refused(tmp_path):
    array = np.arange(4).astype(ir.DataType.INT4.numpy())
    model = formats.read(parse("g () => (int4[4] y) { y = Identity(w) }", 21, w=array)).model
    with pytest.raises(FoldryError, match="ONNX text cannot hold"):
        formats.write(model, tmp_path / "out.onnxtxt", format="onnxtxt")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("value", "complaint"),
    [([onnx.numpy_helper.from_array(weight(2))], "every tensor"), (b"\xff", "can't decode")],
    ids=["tensors", "bytes"],
)
def test_an_attribute_that_text_cannot_hold_is_refused(model, tmp_path, value, complaint):
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("extra", value))
    with pytest.raises(FoldryError, match=f"ONNX text cannot hold .*{complaint}"):
        formats.write(formats.read(model).model, tmp_path / "out.onnxtxt", format="onnxtxt")


def test_a_skeleton_gets_its_weights_back(model):
    source = formats.read(model).model
    skeleton = formats.skeleton(source)
    assert skeleton.ByteSize() < 1000
    assert_same(model, formats.to_proto(formats.restore(skeleton, source)), {"x": weight(2, 64)})
