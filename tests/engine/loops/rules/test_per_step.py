import numpy as np
import pytest

from foldry.loops.evaluation import evaluate
from foldry.loops.rules import PER_STEP, RULES, apply_rules, per_step_reference
from foldry.sites import Site
from tests.engine.loops.rules.scripts import (
    arguments,
    assert_same,
    fused,
    nest,
    parsed,
    run_in_tvm,
    script,
    written,
)

PRODUCT = nest("i=6 j=8 k=5", "t[i, j] = t[i, j] + A[i, k] * B[k, j]", "T.float32(0)")
LOW, HIGH = "T.float32(1)", "T.float32(4)"


def product_then(*stores, product=PRODUCT):
    blocks = (nest("i=6 j=8", store) for store in stores)
    return script("A[6,5] B[5,8] bias[8] out[6,8]", "t[6,8] u[6,8]", product, *blocks)


@pytest.mark.parametrize(
    ("stores", "sign", "high"),
    [
        ([f"out[i, j] = T.max(t[i, j] + bias[j], {LOW})"], 1, np.inf),
        ([f"out[i, j] = T.min(T.max(t[i, j], {LOW}), {HIGH})"], 0, 4),
        ([f"out[i, j] = T.max({LOW}, T.min({HIGH}, bias[j] + t[i, j]))"], 1, 4),
        (["u[i, j] = t[i, j] - bias[j]", f"out[i, j] = T.max({LOW}, u[i, j])"], -1, np.inf),
    ],
)
def test_start_and_every_step_are_clipped(stores, sign, high):
    function = parsed(product_then(*stores))
    result, log = apply_rules(function, [PER_STEP, "fuse.epilogue"])
    assert log.applied == [Site(PER_STEP, "main.t")]
    a, b, bias, _ = inputs = arguments(function)
    expected = np.clip(sign * bias, 1, high)
    for k in range(5):
        expected = np.clip(expected + np.outer(a[:, k], b[k]), 1, high)
    assert_same([a, b, bias, expected], run_in_tvm(written(result), inputs))
    assert_same([a, b, bias, expected], evaluate(per_step_reference(function, log.applied), inputs))
    assert not np.allclose(evaluate(function, inputs)[-1], expected)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        # Scaling at every step has no meaning that anyone relies on.
        (product_then("out[i, j] = t[i, j] * bias[j]"), "not a bias"),
        # The terms would need the other sign.
        (product_then("out[i, j] = bias[j] - t[i, j]"), "not a bias"),
        # A bias cannot start a product.
        (product_then("out[i, j] = t[i, j] + bias[j]", product=PRODUCT.replace("+", "*")), "a sum"),
    ],
)
def test_other_forms_are_refused(text, reason):
    _, log = fused(text, PER_STEP)
    assert not log.applied
    assert reason in log.near_misses[Site(PER_STEP, "main.t")]


def test_it_alone_must_be_named():
    assert [rule.name for rule in RULES if not rule.default] == [PER_STEP]
