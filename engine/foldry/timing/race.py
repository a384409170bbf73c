"""Two things timed in turns, so that whatever disturbs one disturbs the other too."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist, median
from typing import Any, Literal

import numpy as np

from foldry.collector import collector_paused
from foldry_schemas.report import Measurement, Speedup

NOISE = 0.03
"""Two sessions of one model differ by up to this much, through where their memory lies."""
_NOISE_SECONDS = 1e-6
"""The same for models so small that the call is all they cost."""
_FEWEST_ROUNDS = 6
"""With fewer, not even the extremes bound the median at 95%."""
_ROUNDS_IN_DOUBT = 12
"""With these, two disturbed rounds do not hide a change."""
_MOST_ROUNDS = 2000
_MOST_RUNS = 101
_LOOKS_AFTER_SECONDS = 0.05
_Z = NormalDist().inv_cdf(0.975)

Call = Callable[[], object]


@dataclass
class Race:
    """The seconds that each side took in each round."""

    before: list[float] = field(default_factory=list)
    after: list[float] = field(default_factory=list)

    @property
    def speedup(self) -> Speedup:
        ratios = sorted(a / b for a, b in zip(self.before, self.after, strict=True))
        low, high = median_interval(ratios)
        return self._judge(median(ratios), low, high)

    @property
    def noise(self) -> float:
        return max(NOISE, _NOISE_SECONDS / median(self.before))

    def is_clear(self) -> bool:
        """Whether more rounds would hardly change the verdict or the ratio."""
        speedup = self.speedup
        width = speedup.high / speedup.low - 1
        far = speedup.low > 1 + 3 * self.noise or speedup.high < 1 / (1 + 3 * self.noise)
        return width < self.noise / 2 or (far and width < 0.1)

    def is_in_doubt(self) -> bool:
        """Whether the median shows a change that the rounds so far do not prove."""
        speedup = self.speedup
        is_large = max(speedup.ratio, 1 / speedup.ratio) > 1 + self.noise
        return is_large and speedup.verdict == "no measurable change"

    def _judge(self, ratio: float, low: float, high: float) -> Speedup:
        verdict: Literal["faster", "slower", "no measurable change"] = "no measurable change"
        if low > 1 and ratio > 1 + self.noise:
            verdict = "faster"
        elif high < 1 and ratio < 1 / (1 + self.noise):
            verdict = "slower"
        return Speedup(ratio=ratio, low=low, high=high, verdict=verdict)


def median_interval(ordered: Sequence[float]) -> tuple[float, float]:
    """The order statistics that hold the median with at least 95% confidence."""
    count = len(ordered)
    outside = max(0, math.floor((count - _Z * math.sqrt(count) - 1) / 2))
    return ordered[outside], ordered[-1 - outside]


def race(before: Call, after: Call, seconds: float, between: Call = lambda: None) -> Race:
    """Warm up, then alternate until the answer is clear or `seconds` have passed.

    Both sides are called equally often, so seeded random operators stay in step. `between`
    is called before each, and is not timed.
    """
    # The runtime plans its memory in the first run, and allocates by that plan in the second.
    for call in (before, after) * 2:
        between()
        call()
    result, start, look = Race(), time.perf_counter(), _FEWEST_ROUNDS
    fewest = _FEWEST_ROUNDS
    sides = [(before, result.before), (after, result.after)]
    with collector_paused():
        for rounds in range(1, _MOST_ROUNDS + 1):
            for call, times in sides:
                between()
                began = time.perf_counter()
                call()
                times.append(time.perf_counter() - began)
            sides.reverse()
            elapsed = time.perf_counter() - start
            if rounds >= fewest and elapsed > seconds:
                if rounds >= _ROUNDS_IN_DOUBT or not result.is_in_doubt():
                    break
                fewest = _ROUNDS_IN_DOUBT
            # Every look is a chance to stop on a fluke, so they get rarer.
            if rounds >= look and elapsed > _LOOKS_AFTER_SECONDS:
                if result.is_clear():
                    break
                look = 2 * rounds
    return result


def measurement(seconds: list[float], **details: Any) -> Measurement:
    times = 1000 * np.array(seconds)
    runs = np.quantile(times, np.linspace(0, 1, min(len(times), _MOST_RUNS)), method="nearest")
    median, p90 = np.quantile(times, [0.5, 0.9]).tolist()
    runs_ms = [float(f"{run:.5g}") for run in runs]
    return Measurement(median_ms=median, p90_ms=p90, runs_ms=runs_ms, **details)
