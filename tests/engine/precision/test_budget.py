import math
from unittest.mock import patch

import numpy as np
import pytest

import foldry
from foldry import FoldryError, formats
from foldry.precision.closeness import Budget
from foldry.precision.ranking import Cost, steps
from foldry.precision.savings import savings
from foldry.timing import Race
from foldry_schemas.options import Options
from tests.engine.precision.nets import error, lowering_of, matrix, perceptron, run, samples
from tests.engine.support import parse, weight


@pytest.fixture
def halved_times(monkeypatch):
    """As if each variant were faster, since tests must not depend on the processor."""
    from foldry.precision import budgeting, search

    def saved(lowering, *_):
        return {at: {"int8": 1.0} for at in lowering.noises}

    monkeypatch.setattr(search, "savings", saved)
    monkeypatch.setattr(search.Search, "_speedup", lambda *_: 2.0)
    monkeypatch.setattr(budgeting.Budgeting, "_beats", lambda *_: True)


def optimized(model, feeds, **options):
    return foldry.optimize(model, inputs=feeds, **{"max_error": 0.1, "threads": 1, **options})


def test_the_sensitive_layer_stays_in_float_and_a_plan_repeats_the_bytes(halved_times):
    model, feeds, unseen = perceptron(), samples(32, 512), samples(32, 512, first=8)
    result = optimized(model, feeds, max_error=0.3)
    report, lowered = result.report, result.to_proto()

    assert [layer.variant for layer in report.precision.layers] == ["int8", None, "int8"]
    assert [p.layers for p in report.precision.points if not p.within_budget] == [3]
    assert report.check.verdict == "within-budget"
    assert report.check.max_error == pytest.approx(
        error(run(model, feeds), run(lowered, feeds)), 0.2
    )
    assert error(run(model, unseen), run(lowered, unseen)) < 0.3
    again = optimized(model, feeds, max_error=0.3, plan=report.plan, no_benchmark=True)
    assert again.to_proto().SerializeToString() == lowered.SerializeToString()
    with pytest.raises(FoldryError, match=r"misses the budget .*\(error 0\.\d+, cosine"):
        optimized(model, feeds, max_error=1e-4, plan=report.plan, no_benchmark=True)


def test_a_budget_that_nothing_meets_gives_the_exact_result(halved_times):
    result = optimized(perceptron(), samples(32, 512), max_error=1e-5)
    assert (result.report.check.verdict, result.report.plan.lowered) == ("verified", {})
    assert "No lower precision" in result.report.notes[-1]


def test_a_model_that_fails_on_further_samples_gives_way_to_a_smaller_one(halved_times):
    model = parse(
        "g (float[n, 64] x) => (float[n, 64] y) { a = MatMul (x, v) h = Tanh (a) b = MatMul (h, w) "
        "y = Tanh (b) }",
        v=matrix(64, 64, 1),
        w=matrix(64, 64, 2),
    )
    with patch("foldry.precision.search.Search.confirm", side_effect=[False, True]):
        report = optimized(model, samples(32, 64), max_error=0.5).report
    assert [(p.layers, p.chosen) for p in report.precision.points[1:]] == [(2, False), (1, True)]


def test_savings_within_the_noise_are_not_searched(monkeypatch):
    monkeypatch.setattr(
        "foldry.precision.search.savings",
        lambda lowering, *_: {at: {"int8": 1e-9} for at in lowering.noises},
    )
    precision = optimized(perceptron(), samples(32, 512)).report.precision
    assert [point.layers for point in precision.points] == [0]
    assert all("too little to measure" in layer.reason for layer in precision.layers)


def test_repeated_samples_are_too_few(halved_times):
    report = optimized(perceptron(), samples(32, 512, count=1) * 8, max_error=1).report
    assert (report.precision.calibration_samples, report.precision.judging_samples) == (1, 0)
    assert any("too few samples" in note for note in report.notes)


def test_with_real_timing_the_budget_holds_and_every_layer_is_accounted_for():
    model, unseen = perceptron(), samples(64, 512, first=8)
    result = optimized(model, samples(64, 512))
    precision = result.report.precision

    assert error(run(model, unseen), run(result.to_proto(), unseen)) < 0.1
    assert sum(point.chosen for point in precision.points) == 1
    assert [bool(layer.variant) != bool(layer.reason) for layer in precision.layers] == [True] * 3
    assert not any("cannot be timed" in (layer.reason or "") for layer in precision.layers)


def test_a_layer_is_timed_though_inference_knows_nothing_of_its_input(tmp_path, monkeypatch):
    text = """g (float[n, 64] x) => (float[n, 64] y) {
        s = SequenceConstruct (x) h = SequenceAt (s, first) y = MatMul (h, w)
    }"""
    model, feeds = parse(text, w=matrix(64, 64), first=np.int64(0)), samples(4, 64)
    monkeypatch.setattr("foldry.choosing.chooser.race", lambda *_: Race([2.0] * 6, [1.0] * 6))
    found = savings(lowering_of(model, feeds, tmp_path), feeds[0], Options(), tmp_path)
    assert found["y"]["int8"] == 1000


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ({"inputs": []}, "needs --inputs"),
        ({"no_verify": True}, "--no-verify"),
        ({"no_benchmark": True}, "needs timing"),
    ],
)
def test_what_cannot_be_judged_is_refused(options, hint):
    with pytest.raises(FoldryError, match=hint):
        foldry.optimize(perceptron(), **{"inputs": samples(2, 512), "max_error": 0.1, **options})


def evidence(tail, expected, got, **options):
    text = f"g (float[n, 64] x) => (float[n, 64] y) {{ p = MatMul (x, w) {tail} }}"
    model = formats.read(parse(text, w=matrix(64, 64), b=weight(64))).model
    budget = Budget(model, Options(max_error=0.1, **options))
    return budget.evidence([budget.deviation([expected], [got])] * 8, 4)


def test_logits_with_a_large_offset_must_keep_their_top_entry():
    logits = weight(200, 64) - 100
    noisy = logits + weight(200, 64, seed=1) / 4

    found = evidence("y = Add (p, b)", logits, noisy)

    assert found.error < 0.02
    assert found.agreement == np.mean(logits.argmax(1) == noisy.argmax(1))
    assert not found.is_met
    assert evidence("y = Add (p, b)", logits, noisy, min_agreement=0.5).will_hold


def test_embeddings_must_keep_their_direction_where_one_is_far_larger():
    rows = weight(20, 64) * np.float32([100, *[1] * 19])[:, None]
    noisy = rows + weight(20, 64, seed=1)
    found = evidence("y = LayerNormalization (p, b)", rows, noisy)
    assert (found.error < 0.03, found.agreement, found.is_met) == (True, None, False)
    assert evidence("y = LayerNormalization (p, b)", rows, noisy, min_cosine=0.4).will_hold


@pytest.mark.parametrize("got", [np.full((2, 64), np.nan), np.ones((3, 64))])
def test_a_nan_or_another_shape_is_beyond_any_budget(got):
    found = evidence("y = Relu (p)", np.ones((2, 64)), got)
    assert (found.error, found.is_met) == (math.inf, False)


def test_errors_that_lie_close_together_get_the_room_of_the_other_models_tried():
    model = formats.read(perceptron()).model
    budget, ones = Budget(model, Options(max_error=0.1)), np.ones((2, 64))
    deviations = [budget.deviation([ones], [ones * 1.04])] * 8
    assert budget.evidence(deviations, 4).will_hold
    assert not budget.evidence(deviations, 4, least_spread=0.4).will_hold


@pytest.mark.parametrize(("heaviness", "will_hold"), [(0.1, True), (0.6, False)])
def test_a_few_sensitive_rows_warn_of_worse_ones(heaviness, will_hold):
    budget = Budget(formats.read(perceptron()).model, Options(max_error=0.1))
    ones, errors = np.ones((64, 8)), 0.02 / np.arange(1, 65)[:, None] ** heaviness
    deviations = [budget.deviation([ones], [ones + errors * (1 + n / 50)]) for n in range(8)]
    assert budget.evidence(deviations, 4).will_hold == will_hold


def test_an_output_with_less_error_does_not_make_a_tail_of_the_other():
    text = "g (float[n, 8] x) => (float[n, 8] y, float[n, 8] z) { y = Neg (x) z = Abs (x) }"
    budget = Budget(formats.read(parse(text)).model, Options(max_error=0.1))
    many, one = np.ones((32, 8)), np.ones((1, 8))
    deviation = budget.deviation([many, one], [many + 1e-7, one + 0.01])
    assert budget.evidence([deviation] * 8, 4).will_hold


def test_steps_go_by_harm_for_the_time_saved_and_skip_what_never_pays():
    costs = {
        "a": {"careful": Cost(4, 1), "pointless": Cost(3, 2), "fast": Cost(5, 9)},
        "b": {"fast": Cost(1, 1)},
        "c": {"fast": Cost(9, math.inf)},
    }
    order = [(step.at, step.variant) for step in steps(costs)]
    assert order == [("a", "careful"), ("b", "fast"), ("a", "fast")]
