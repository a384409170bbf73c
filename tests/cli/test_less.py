import numpy as np
import onnx
import pytest

from tests.engine.support import parse, run, weight
from tests.service import foldry

MODEL = """g (float[N,S,4] x, int64[N,S] mask) => (float[N,S,4] y) {
    inner = Neg(x)
    y = Tanh(inner)
}"""
NAME = "a, [b]"


@pytest.mark.parametrize("remote", [False, True])
def test_flags_ask_for_a_part_of_an_inner_tensor_without_its_padding(server, tmp_path, remote):
    model, path, out = parse(MODEL), tmp_path / "in.onnx", tmp_path / "out.onnx"
    model.graph.node[0].output[0] = model.graph.node[1].input[0] = NAME
    onnx.save(model, path)
    flags = ["--outputs", r"a\, [b],y", "--slice-output", f"{NAME}[0, -2:]"]
    flags += ["--ignore-padding", "mask", "--no-benchmark"]

    done = foldry("optimize", path, "-o", out, *flags, *["--server", server.url] * remote)

    assert done.returncode == 0, done.stderr
    x = weight(1, 3, 4)
    part, whole = run(onnx.load(out), {"x": x, "mask": np.array([[1, 1, 0]])})
    np.testing.assert_array_equal(part, [-x[0, 1], np.zeros(4)])
    assert whole.shape == x.shape
