import pytest

import foldry
from foldry_app.dashboard.pages import STATIC


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "name", ["conv.onnxtxt", "indices.jsonl", "rounding.mlir", "epilogue.tvm", "relax.tvm"]
)
def test_text_as_windows_saves_it_gives_the_same_result(name, encoding, tmp_path):
    def result(path):
        done = foldry.optimize(path, no_verify=True, no_benchmark=True)
        return done.save(tmp_path / "result")[0].read_text("utf-8")

    clean = STATIC / "examples" / name
    (tmp_path / name).write_text(clean.read_text("utf-8"), encoding, newline="\r\n")
    assert result(tmp_path / name) == result(clean)
