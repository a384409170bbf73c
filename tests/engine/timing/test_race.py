import gc

import numpy as np
import pytest

from foldry.timing import Race, race
from foldry.timing.race import median_interval


def noisy(seconds, seed, rounds=60):
    return list(seconds * np.random.default_rng(seed).lognormal(0, 0.05, rounds))


@pytest.mark.parametrize(
    ("after", "verdict"),
    [(0.5, "faster"), (1.0, "no measurable change"), (0.99, "no measurable change"), (2, "slower")],
)
def test_verdicts(after, verdict):
    speedup = Race(noisy(1.0, 1), noisy(after, 2)).speedup
    assert speedup.verdict == verdict
    assert speedup.low <= 1 / after <= speedup.high


def test_a_disturbance_of_a_few_rounds_changes_nothing():
    disturbed = noisy(1.0, 2)
    disturbed[:3] = 50, 50, 50
    assert Race(noisy(1.0, 1), disturbed).speedup.verdict == "no measurable change"


def test_less_than_a_microsecond_is_no_change():
    assert Race([3e-6] * 20, [2.5e-6] * 20).speedup.verdict == "no measurable change"


@pytest.mark.parametrize("count", [6, 15, 100])
def test_the_interval_holds_the_median_at_its_stated_rate(count):
    draws = np.sort(np.random.default_rng(count).standard_normal((4000, count)))
    assert np.mean([low <= 0 <= high for low, high in map(median_interval, draws)]) >= 0.945


def test_the_sides_are_warmed_up_and_take_turns_at_going_first():
    calls = []
    result = race(lambda: calls.append("a"), lambda: calls.append("b"), seconds=0)
    assert "".join(calls) == "abab" + "abba" * 3
    assert len(result.before) == len(result.after) == 6
    assert gc.isenabled()


def test_one_disturbed_round_does_not_hide_the_gain_of_a_slow_model(monkeypatch):
    clock, after = [0], iter([1, 1, 9, *[1] * 20])
    monkeypatch.setattr("time.perf_counter", lambda: sum(clock))
    result = race(lambda: clock.append(2), lambda: clock.append(next(after)), seconds=3)
    assert (len(result.before), result.speedup.verdict) == (12, "faster")
