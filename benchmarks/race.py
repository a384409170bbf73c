"""Times models side by side in ONNX Runtime, with all its own optimizations on.

Foldry's timing and checking code is not used here, so that a fault in it cannot flatter Foldry.
"""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.processes import tell
from foldry.runtime import Feeds, explain, open_session

ORIGINAL = "original"
FEWEST_ROUNDS = 7
Outputs = Sequence[NDArray[Any]]


class Finish(NamedTuple):
    milliseconds: float
    speedup: float
    """The median, over the rounds, of the original's time divided by this model's."""
    error: float


def race(
    original: Path, rivals: Mapping[str, Path], feeds: Feeds, threads: int, seconds: float
) -> dict[str, Finish]:
    """How the original and each rival did. A rival that cannot run is left out."""

    def start(model: Path) -> Callable[[], Outputs]:
        return partial(open_session(model, optimized=True, threads=threads).run, None, feeds)

    runners = {ORIGINAL: start(original)}
    expected = runners[ORIGINAL]()
    errors = {ORIGINAL: 0.0}
    for name, model in rivals.items():
        try:
            runner = start(model)
            errors[name] = relative_error(expected, runner())
        except Exception as error:  # The runtime's errors share no narrower base.
            tell(f"{name}'s result does not run: {explain(error)}")
        else:
            runners[name] = runner
    rounds = _interleave(runners, seconds)
    return {
        name: Finish(
            milliseconds=1000 * median(times[name] for times in rounds),
            speedup=median(times[ORIGINAL] / times[name] for times in rounds),
            error=errors[name],
        )
        for name in runners
    }


def relative_error(expected: Outputs, actual: Outputs) -> float:
    """The largest difference in any output, as a share of that output's largest value."""
    if list(map(np.shape, expected)) != list(map(np.shape, actual)):
        return math.inf
    worst = 0.0
    for truth, result in zip(expected, actual, strict=True):
        truth = truth.astype(np.float64)
        differs = (truth != result) & ~(np.isnan(truth) & np.isnan(result))
        gap = np.abs(truth[differs] - result[differs]).max(initial=0)
        scale = np.abs(truth[np.isfinite(truth)]).max(initial=0) or 1
        worst = max(worst, math.inf if np.isnan(gap) else float(gap / scale))
    return worst


def _interleave(
    runners: Mapping[str, Callable[[], Outputs]], seconds: float
) -> list[dict[str, float]]:
    """Each round runs every model once, so a busy moment slows them all alike."""
    rounds: list[dict[str, float]] = []
    end = time.perf_counter() + seconds
    while len(rounds) < FEWEST_ROUNDS or time.perf_counter() < end:
        rounds.append({name: _seconds(runner) for name, runner in runners.items()})
    return rounds


def _seconds(runner: Callable[[], Outputs]) -> float:
    started = time.perf_counter()
    runner()
    return time.perf_counter() - started
