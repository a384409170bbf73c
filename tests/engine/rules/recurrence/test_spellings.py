import pytest

from tests.engine.rules.recurrence.spellings import GATES, Recurrence
from tests.engine.support import rewritten


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.parametrize("form", ["unrolled", "loop", "scan"])
@pytest.mark.parametrize("kind", GATES)
def test_every_spelling_becomes_one_operator_for_each_layer(kind, form, seed):
    written = Recurrence(seed, kind, form)
    result = rewritten(written.model)
    assert result.counts[kind] == len(written.layers), result.reasons()
    stepwise = {"Loop", "Scan", "Gemm", "MatMul", "Sigmoid", "HardSigmoid", "Relu", "Tanh"}
    assert stepwise.isdisjoint(result.counts)
