import numpy as np
import pytest

from tests.engine.rules.attention.layers import GUARDED, feeds, layer, masked
from tests.engine.support import rewritten


@pytest.mark.parametrize("opset", [9, 17])
@pytest.mark.parametrize("odd", [0, np.nan, np.inf])
def test_the_guard_runs_only_in_a_branch(odd, opset):
    samples = feeds(hidden_row=False) + feeds()
    for sample in samples:
        sample["x"][1, 2, 3] = odd
    model = layer(opset, scores=masked("never"), weights=GUARDED)
    result = rewritten(model, samples, passes=["fold", "attention.guard-on-demand"])
    assert (result.ops.count("If"), result.ops.count("Where"), result.counts["Where"]) == (1, 1, 2)


def test_for_a_gpu_the_branch_has_to_be_measured():
    model = layer(scores=masked("never"), weights=GUARDED)
    passes = ["fold", "attention.guard-on-demand"]
    assert not rewritten(model, feeds(), passes=passes, device="cuda").counts["If"]


@pytest.mark.parametrize(
    "parts",
    [
        {"weights": GUARDED.replace("axis=3", "axis=2")},  # One column would not show every NaN.
        {"weights": GUARDED, "rows": 3, "tokens": 5},  # A branch costs more than it saves.
    ],
)
def test_other_guards_stay(parts):
    assert not rewritten(layer(scores=masked("never"), **parts), feeds()).counts["If"]
