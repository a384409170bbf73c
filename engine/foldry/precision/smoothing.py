"""Moves the outliers of a product's input into its weights, or out of its way."""

from dataclasses import dataclass

import numpy as np

from foldry.precision.activations import Activations
from foldry.precision.grids import weight_steps
from foldry.weights import Array

_WEIGHT_OF_WEIGHTS = 2
"""Their errors repeat in every row, so attention and pooling do not average them out."""
_STRENGTHS = (0, 0.25, 0.4, 0.55, 0.7, 0.85, 1)


@dataclass(frozen=True, eq=False)
class Smoothing:
    """x @ W becomes ((x - shift) / scale) @ (scale * W). A channel of scale 0 is set apart."""

    scale: Array
    shift: Array

    @property
    def factor(self) -> Array:
        factor: Array = np.divide(1, self.scale, np.zeros_like(self.scale), where=self.scale > 0)
        return factor

    @property
    def apart(self) -> Array:
        return np.flatnonzero(self.scale == 0)


def none(seen: Activations) -> Smoothing:
    return Smoothing(np.ones_like(seen.mean), np.zeros_like(seen.mean))


def best(seen: Activations, matrix: Array, *, may_shift: bool = False, apart: int = 0) -> Smoothing:
    shift = (seen.low + seen.high) / 2 * may_shift
    reach = np.maximum(seen.high - shift, shift - seen.low)
    stays = np.ones_like(reach)
    # One large value coarsens a whole grid, whether it is the input's or a column's.
    oddity = np.maximum(_over_median(reach), _over_median(np.abs(matrix).max(axis=1)))
    stays[np.argsort(-oddity, kind="stable")[:apart]] = 0
    # A channel that happened to be quiet in calibration must not be amplified.
    reach = np.maximum(reach / max(np.median(reach), 1e-3 * (reach * stays).max(), 1e-20), 1)
    size = np.clip(_over_median(np.linalg.norm(matrix, axis=1)), 1 / 64, 64)
    scales = [stays, *(stays * reach**s / size ** (1 - s) for s in _STRENGTHS)]
    ways = [Smoothing(scale.astype(np.float32), shift) for scale in scales]
    return min(ways, key=lambda way: noise(seen, matrix, way, by_row=False))


def _over_median(values: Array) -> Array:
    ratios: Array = values / max(np.median(values), 1e-20)
    return ratios


def noise(seen: Activations, matrix: Array, way: Smoothing, by_row: bool) -> float:
    """The variance that rounding the input and the weights adds to an element of the result."""
    low, high, rows = ((each - way.shift) * way.factor for each in (seen.low, seen.high, seen.rows))
    matrix = matrix * way.scale[:, None]
    span = float(max(high.max(), 0) - min(low.min(), 0))
    if by_row:
        peaks = np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-30)
        span = float(np.ptp(rows / peaks) * np.sqrt(np.square(peaks).mean()))
    of_input = (span / 255) ** 2 * np.square(matrix).sum(axis=0).mean()
    of_weights = np.square(weight_steps(matrix)).mean() * rows.var(axis=0).sum()
    return float(of_input + _WEIGHT_OF_WEIGHTS * of_weights) / 12
