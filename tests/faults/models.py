"""Models that need much disk or memory, and a way to catch a job under way."""

import io
import zipfile
from contextlib import ExitStack

import numpy as np
import onnx

from foldry.runtime import open_session
from tests.engine.support import parse, weight
from tests.faults.site import frozen
from tests.service import eventually

_WIDE = """
wide (float[1, 2048] x) => (float[1, 1280] y) {
    scaled = Mul(w, half)
    hidden = MatMul(x, scaled)
    active = Relu(hidden)
    y = MatMul(active, v)
}"""

# Every step's 16 MB are kept for the result.
_HOARDER = """
hoarder (int64 steps, float[1] x) => (float y) {
    same = Identity(x)
    always = Constant<value = bool {1}>()
    all = Loop(steps, always) <body = step (int64 i, bool go) => (bool on, float[n] row) {
        on = Identity(go)
        size = Constant<value_ints = [4000000]>()
        count = Cast<to = 1>(i)
        value = Add(same, count)
        row = Expand(value, size)
    }>
    y = ReduceMax<keepdims = 0>(all)
}"""


class Heavy:
    def __init__(self, folder):
        self.hoarder = folder / "hoarder.onnx"
        onnx.save(parse(_HOARDER), self.hoarder)
        self.model, self.data = folder / "wide.onnx", folder / "wide.bin"
        wide = parse(_WIDE, w=weight(2048, 1024), v=weight(1024, 1280), half=0.5)
        onnx.save(wide, self.model, save_as_external_data=True, location=self.data.name)

    def submit(self, api):
        return api.submit(self.model, ("data", self.data))

    def assert_is_result(self, response, folder):
        assert response.status_code == 200, response.text
        zipfile.ZipFile(io.BytesIO(response.content)).extractall(folder)
        (result,) = folder.glob("*.onnx")
        assert len(onnx.load(result, load_external_data=False).graph.node) == 3
        feed = {"x": weight(1, 2048)}
        (got,), (wanted,) = (
            open_session(model, optimized=False).run(None, feed) for model in (result, self.model)
        )
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4 * np.abs(wanted).mean())


def caught_running(site, worker, model, **options):
    """A job that runs on `worker`, and a function that lets it end.

    The fork server is frozen, so the job stays under way however quick it would be.
    """
    (fork_server,) = [p for p in worker.process.children() if "forkserver" in str(p.cmdline())]
    hold = site.enter_context(ExitStack())
    hold.enter_context(frozen(fork_server))
    job = site.api.submit(model, **options)
    eventually(lambda: site.status(job) == "running")
    return job, hold.close
