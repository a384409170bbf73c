"""Moves the outliers of a product's input into its weights, which round more kindly."""

from typing import NamedTuple

import numpy as np

from foldry.precision.activations import Activations
from foldry.precision.grids import weight_steps
from foldry.weights import Array

_STRENGTHS = (0, 0.25, 0.4, 0.55, 0.7, 0.85, 1)


class Smoothing(NamedTuple):
    scale: Array
    shift: Array


def none(seen: Activations) -> Smoothing:
    return Smoothing(np.ones_like(seen.mean), np.zeros_like(seen.mean))


def best(seen: Activations, matrix: Array, *, may_shift: bool) -> Smoothing:
    shift = (seen.low + seen.high) / 2 * may_shift
    reach = np.maximum(seen.high - shift, shift - seen.low)
    # A channel that happened to be quiet in calibration must not be amplified.
    reach = np.maximum(reach / max(np.median(reach), 1e-3 * reach.max(), 1e-20), 1)
    size = np.linalg.norm(matrix, axis=1)
    size = np.clip(size / max(np.median(size), 1e-20), 1 / 64, 64)
    ways = [none(seen)] + [
        Smoothing((reach**strength / size ** (1 - strength)).astype(np.float32), shift)
        for strength in _STRENGTHS
    ]
    return min(ways, key=lambda way: noise(seen, matrix, way, by_row=False))


def noise(seen: Activations, matrix: Array, way: Smoothing, by_row: bool) -> float:
    """The variance that rounding the input and the weights adds to an element of the result."""
    low, high, rows = ((each - way.shift) / way.scale for each in (seen.low, seen.high, seen.rows))
    matrix = matrix * way.scale[:, None]
    span = float(max(high.max(), 0) - min(low.min(), 0))
    if by_row:
        peaks = np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-30)
        span = float(np.ptp(rows / peaks) * np.sqrt(np.square(peaks).mean()))
    of_input = (span / 255) ** 2 * np.square(matrix).sum(axis=0).mean()
    of_weights = np.square(weight_steps(matrix)).mean() * rows.var(axis=0).sum()
    return float(of_input + of_weights) / 12
