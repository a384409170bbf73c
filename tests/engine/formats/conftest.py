import onnx
import pytest

from tests.engine.support import parse, weight


@pytest.fixture
def model():
    """One weight that is large enough to stay on disk, and one that is not."""
    text = "g (float[n, 64] x) => (float[n, 32] y) { h = MatMul(x, w)  y = Add(h, b) }"
    proto = parse(text, w=weight(64, 32), b=weight(32))
    onnx.helper.set_model_props(proto, {"labels": "naïve,dog"})
    return proto


@pytest.fixture
def save_external(model):
    """Saves the model with its large weight in a file of its own."""

    def save(path, location="m.onnx.data"):
        copy = onnx.ModelProto.FromString(model.SerializeToString())
        path.parent.mkdir(exist_ok=True)
        onnx.save(copy, path, save_as_external_data=True, location=location)
        return path

    return save
