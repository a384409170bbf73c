"""Graphs that tempt an optimizer into a wrong rewrite. The final check is off."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.engine.support import parse, rewritten, run

TRAPS = sorted((Path(__file__).parents[1] / "cases" / "traps").glob("*.onnxtxt"))


def arrays(specs):
    return {
        name: np.array(spec["data"], spec["dtype"]).reshape(spec["shape"])
        for name, spec in specs.items()
    }


@pytest.mark.parametrize("target", ["onnx", "onnxruntime"])
@pytest.mark.parametrize("path", TRAPS, ids=lambda path: path.stem)
def test_a_trap_is_avoided(path, target):
    case = json.loads(path.with_suffix(".json").read_text())
    text = "\n".join(line for line in path.read_text().splitlines() if not line.startswith("#"))
    model = rewritten(parse(text), feeds=[], target=target).model
    if "max_bytes" in case:
        assert model.ByteSize() <= case["max_bytes"]
    names = [value.name for value in model.graph.output]
    for feeds, expected in zip(case["feeds"], case["expected"], strict=True):
        results = dict(zip(names, run(model, arrays(feeds)), strict=True))
        for name, want in arrays(expected).items():
            if want.dtype.kind != "f":
                np.testing.assert_array_equal(results[name], want, strict=True)
                continue
            atol = 1e-6 * np.abs(want[np.isfinite(want)]).max(initial=0)
            np.testing.assert_allclose(results[name], want, rtol=1e-5, atol=atol, strict=True)
