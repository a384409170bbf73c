"""What "the same" means for two results."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from foldry.checking.tolerance import Tolerance, float_arrays, is_float, typical_magnitude
from foldry.weights import Array

_BLOCK = 1 << 16
"""Elements compared at a time, so that the temporaries stay in the cache."""
_NEAR_OVERFLOW = np.float64(1e30)


@dataclass(frozen=True)
class Difference:
    """How far a result is from the expected one."""

    complaint: str | None = None
    """The end of a sentence about the result, if it is out of tolerance."""
    error: float = 0.0
    """The largest difference, relative to the largest expected value."""
    excess: float = math.inf
    """With a complaint: how many times the tolerance the worst element is off."""
    ran: bool = True
    """Whether there was a result at all."""

    @classmethod
    def worst(cls, parts: Iterable["Difference"]) -> "Difference":
        return max(
            parts,
            key=lambda part: (part.excess if part.complaint else 0, part.error),
            default=cls(),
        )


def compare(got: Any, expected: Any, tolerance: Tolerance) -> Difference:
    """Compare tensors, sequences, maps or optionals."""
    if _describe(got) != _describe(expected):
        return Difference(f"is {_describe(got)} instead of {_describe(expected)}")
    if isinstance(expected, list):
        return Difference.worst(
            compare(*pair, tolerance) for pair in zip(got, expected, strict=True)
        )
    if isinstance(expected, dict):
        got, expected = (np.array([each[key] for key in expected]) for each in (got, expected))
    if expected is None or np.array_equal(got, expected):
        return Difference()
    if is_float(expected):
        return _compare_floats(got, expected, tolerance)
    return Difference(_complaint(got, expected, int(np.argmax(got != expected))))


def proves_nothing(results: Iterable[Any]) -> bool:
    """Whether there are floating-point results, and NaN is all that they hold."""
    arrays = [array for array in float_arrays(list(results)) if array.size]
    return bool(arrays) and all(np.isnan(array).all() for array in arrays)


def overflows(results: Iterable[Any]) -> bool:
    """Whether a result grew until parts of it left its type's range."""
    for array in float_arrays(list(results)):
        finite = np.isfinite(array)
        if not finite.all() and np.abs(array[finite]).max(initial=0) > _NEAR_OVERFLOW:
            return True
    return False


def _compare_floats(got: Array, expected: Array, tolerance: Tolerance) -> Difference:
    slack = tolerance.atol * max(tolerance.magnitude, typical_magnitude(expected))
    flat_got, flat_expected = got.reshape(-1), expected.reshape(-1)
    largest_gap = largest_value = excess = 0.0
    worst = 0
    for start in range(0, expected.size, _BLOCK):
        a, b = (flat[start : start + _BLOCK].astype(float) for flat in (flat_got, flat_expected))
        with np.errstate(all="ignore"):
            gap, size, finite = np.abs(a - b), np.abs(b), np.isfinite(b)
            ratios = gap / (slack + tolerance.rtol * size)
        ratios[(a == b) | (np.isnan(a) & np.isnan(b))] = 0
        ratios[np.isnan(ratios)] = math.inf
        if ratios.max() > excess:
            excess, worst = float(ratios.max()), start + int(ratios.argmax())
        largest_gap = gap.max(initial=largest_gap, where=finite)
        largest_value = size.max(initial=largest_value, where=finite)
    error = float(largest_gap / (largest_value or tolerance.magnitude or 1))
    return Difference(_complaint(got, expected, worst) if excess > 1 else None, error, excess)


def _complaint(got: Array, expected: Array, position: int) -> str:
    index = [int(i) for i in np.unravel_index(position, expected.shape)]
    place = f" at {index}" if index else ""
    return f"has {got.flat[position]!s}{place} instead of {expected.flat[position]!s}"


def _describe(result: Any) -> str:
    if isinstance(result, np.ndarray):
        return f"{result.dtype}{list(result.shape)}"
    if isinstance(result, list):
        return f"a sequence of {len(result)}"
    if isinstance(result, dict):
        return f"a map with keys {sorted(result)}"
    return "absent"
