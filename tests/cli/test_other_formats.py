"""TFLite, MLIR and Relax give the same bytes here and through a server."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.service import foldry

GRU = Path(__file__).parents[1] / "engine/foreign/tflite/models/gru_bias_last.tflite"
VECTOR = "!torch.vtensor<[4],f32>"
MLIR = f"""
func.func @main(%arg0: {VECTOR}) -> {VECTOR} {{
  %0 = torch.vtensor.literal(dense<2.5> : tensor<4xf32>) : {VECTOR}
  %1 = torch.aten.round %0 : {VECTOR} -> {VECTOR}
  %2 = torch.aten.mul.Tensor %arg0, %1 : {VECTOR}, {VECTOR} -> {VECTOR}
  %3 = torch.aten.mul.Tensor %arg0, %1 : {VECTOR}, {VECTOR} -> {VECTOR}
  %4 = torch.aten.mul.Tensor %2, %3 : {VECTOR}, {VECTOR} -> {VECTOR}
  return %4 : {VECTOR}
}}
"""
RELAX = """
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((4,), "float32")):
        y = R.exp(x)
        z = R.exp(x)
        sum = R.add(y, z)
        return sum
"""


@pytest.mark.parametrize(
    ("content", "suffix", "has_sample"),
    [
        (GRU.read_bytes(), ".circle", False),
        (MLIR.encode(), ".mlir", True),
        (RELAX.encode(), ".py", True),
    ],
    ids=["tflite", "mlir", "relax"],
)
def test_a_server_returns_what_the_command_writes(server, tmp_path, content, suffix, has_sample):
    (given := tmp_path / "given").write_bytes(content)
    np.savez(tmp_path / "sample.npz", x=np.ones(4, np.float32))
    flags = ["--no-benchmark", *["--inputs", tmp_path / "sample.npz"] * has_sample]
    here, there, report = tmp_path / f"a{suffix}", tmp_path / f"b{suffix}", tmp_path / "r.json"

    local = foldry("optimize", given, "-o", here, *flags)
    sent = foldry(
        "optimize", given, "-o", there, *flags, "--server", server.url, "--report", report
    )

    assert (local.stderr, sent.stderr) == ("", "")
    assert here.read_bytes() == there.read_bytes() != content
    check = json.loads(report.read_text())["check"]
    assert (check["verdict"], check["user_samples"]) == ("verified", has_sample)
