"""Small models on disk, for the tests of the service and the command line."""

import numpy as np
import onnx

from foldry.runtime import open_session
from tests.engine.support import parse, weight

_LAYER = """
layer (float[n, 32] x) => (float[n, 32] y) {
    same = Identity(x)
    scaled = Mul(w, half)
    y = MatMul(same, scaled)
}"""

_COUNTER = """
counter (int64 steps, float[1] x) => (float[1] y) {
    same = Identity(x)
    y = Loop(steps, , same) <body = step (int64 i, bool go, float[1] a) => (bool on, float[1] b) {
        on = Identity(go)
        b = Sin(a)
    }>
}"""


class Files:
    def __init__(self, folder):
        self.model = folder / "layer.onnx"
        onnx.save(_layer(), self.model)

        self.external, self.data = folder / "external.onnx", folder / "weights" / "all.bin"
        self.data.parent.mkdir()
        onnx.save(_layer(), self.external, save_as_external_data=True, location="weights/all.bin")

        self.samples = [folder / f"{rows}.npz" for rows in (1, 3)]
        for sample in self.samples:
            np.savez(sample, x=weight(int(sample.stem), 32))

        # On `for_ever`, the job stays inside ONNX Runtime until it is killed.
        self.counter, self.for_ever = folder / "counter.onnx", folder / "for_ever.npz"
        onnx.save(parse(_COUNTER), self.counter)
        np.savez(self.for_ever, steps=np.int64(2**62), x=weight(1))


def _layer():
    return parse(_LAYER, w=weight(32, 32), half=0.5)


def assert_is_optimized_layer(model):
    """`model` is a path or bytes."""
    proto = onnx.load_from_string(model) if isinstance(model, bytes) else onnx.load(model)
    assert len(proto.graph.node) == 1
    x = weight(5, 32)
    (y,) = open_session(model, optimized=False).run(None, {"x": x})
    np.testing.assert_allclose(y, x @ weight(32, 32) / 2, rtol=1e-4, atol=1e-4)
