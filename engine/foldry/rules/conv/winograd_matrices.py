"""The matrices of Winograd's F(m, r): m outputs of an r-tap filter from m + r - 1 products.

This is Toom-Cook multiplication, transposed. With `t = transforms(m, r)`,

    t.output @ ((t.filter @ taps) * (t.input @ samples)) == correlate(samples, taps)
"""

from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np

from foldry.weights import Array

# By the number of products; the last is at infinity. Rounding errors grow least with points that
# lie on both sides of ±1, near to opposites and reciprocals of each other.
_POINTS = {
    2: "1",
    3: "1 -1",
    4: "1 -1 0",
    5: "1 -1 0 1/2",
    6: "1 -1 0 1/2 -2",
    7: "1 -1 0 1/2 -2 -1/2",
    8: "1 -1 0 1/2 -2 -1/2 2",
    9: "1 -1 1/4 -1/4 2/3 -3/4 5/2 -8/3",
    10: "1 -1 0 2/7 -2/7 5/4 -5/4 7/3 -7/3",
}


class Transforms(NamedTuple):
    """In float64. Do not write to them."""

    input: Array
    """[products, products]"""
    filter: Array
    """[products, taps]"""
    output: Array
    """[outputs, products]. The first column is all ones, so the first product can carry a bias."""


@cache
def transforms(outputs: int, taps: int) -> Transforms:
    points = [Fraction(text) for text in _POINTS[outputs + taps - 1].split()]
    others = [[other for other in points if other != point] for point in points]
    scales = [prod(p - other for other in rest) for p, rest in zip(points, others, strict=True)]
    interpolation = [[*_with_roots(rest), Fraction(0)] for rest in others] + [_with_roots(points)]
    scaled = _evaluation(points, taps) / np.array([*scales, 1], object)[:, None]
    exact = np.array(interpolation), scaled, _evaluation(points, outputs).T
    return Transforms(*(matrix.astype(np.float64) for matrix in exact))


def _evaluation(points: Sequence[Fraction], coefficients: int) -> Array:
    """Takes a polynomial to its values at the points, and to its leading coefficient."""
    finite = [[point**power for power in range(coefficients)] for point in points]
    return np.array([*finite, [0] * (coefficients - 1) + [1]], object)


def _with_roots(roots: Sequence[Fraction]) -> list[Fraction]:
    """The coefficients of the product of all (x - root), the lowest power first."""
    polynomial = np.array([Fraction(1)])
    for root in roots:
        polynomial = np.convolve(polynomial, np.array([-root, 1], object))
    return list(polynomial)
