"""Estimates of the error that one more sample exceeds once in two hundred times."""

import math
from collections.abc import Sequence
from statistics import fmean, pvariance

import numpy as np

from foldry.weights import Array

_ODDS = 200
_USUAL_SPREAD, _WEIGHT_OF_USUAL = 0.3, 2
"""Of the error's logarithm between samples. It counts as two samples, and so rules only few."""
_ROWS_THAT_SHOW_A_TAIL = 256


def _logs(errors: Sequence[float]) -> list[float]:
    return [math.log(min(max(error, 1e-12), 1e12)) for error in errors]


def spread_of(errors: Sequence[float]) -> float:
    """The standard deviation of the error's logarithm, from sample to sample."""
    logs = _logs(errors)
    squares = len(logs) * pvariance(logs) + _WEIGHT_OF_USUAL * _USUAL_SPREAD**2
    return math.sqrt(squares / (len(logs) - 1 + _WEIGHT_OF_USUAL))


def bound_by_samples(errors: Sequence[float], unseen: int, least_spread: float = 0) -> float:
    """If the samples' errors are log-normal.

    All errors tell their spread. Only the first `unseen` cannot flatter their level.
    """
    logs = _logs(errors)
    freedom = len(logs) - 1 + _WEIGHT_OF_USUAL
    student = 2.576 + 4.9 / freedom + 11.5 / freedom**2  # Near that quantile of the t distribution.
    level = max(fmean(logs), fmean(logs[:unseen] or logs))
    spread = max(spread_of(errors), least_spread)
    return math.exp(level + student * spread * math.sqrt(1 + 1 / len(logs)))


def bound_by_rows(samples: Sequence[Array]) -> float:
    """If the errors of single rows fall off as a power law, by Hill's estimate of its exponent.

    A few tokens can be far more sensitive than the rest, which eight maxima seldom show.
    """
    rows = np.concatenate(samples)
    rows = np.sort(rows[rows > 0])[::-1]
    if len(rows) < _ROWS_THAT_SHOW_A_TAIL:
        return 0
    *largest, threshold = rows[: math.isqrt(len(rows)) + 1].tolist()
    heaviness = fmean(_logs(largest)) - _logs([threshold])[0]
    return float(threshold * (_ODDS * len(largest) / len(samples)) ** heaviness)
