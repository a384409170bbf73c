"""Rounding to eight bits."""

from typing import NamedTuple

import numpy as np

from foldry.weights import Array

_COLUMNS_AT_ONCE = 2048
_SMALLEST_STEP = 1e-15
"""The product of two steps must not vanish in float32."""


class Grid(NamedTuple):
    """What uint8 stands for in an activation."""

    step: np.float32
    zero: np.uint8


def grid_for(low: float, high: float) -> Grid:
    low, high = min(low, 0), max(high, 0)
    step = max((high - low) / 255, _SMALLEST_STEP)
    return Grid(np.float32(step), np.uint8(round(-low / step)))


def weight_steps(matrix: Array) -> Array:
    """The finest step for each column at which no processor saturates.

    Without VNNI, x86 adds the products of two neighbouring weights in 16 bits, which holds
    255 * 128. So two neighbours together must stay within 128: that costs a third of a bit, where
    halving the range of every weight would cost a whole one.
    """
    pairs = np.abs(matrix[1:] + matrix[:-1]).max(axis=0, initial=0)
    steps: Array = np.maximum(np.maximum(np.abs(matrix).max(axis=0), pairs) / 127, _SMALLEST_STEP)
    return steps


def round_weights(matrix: Array, by_row: Array) -> tuple[Array, Array]:
    """int8 weights and each column's step, for a matrix whose rows are first scaled `by_row`."""
    integers, steps = np.empty(matrix.shape, np.int8), np.empty(matrix.shape[1], np.float32)
    for start in range(0, matrix.shape[1], _COLUMNS_AT_ONCE):
        part = slice(start, start + _COLUMNS_AT_ONCE)
        block = matrix[:, part] * by_row[:, None]
        steps[part] = weight_steps(block)
        integers[:, part] = np.rint(block / steps[part])
    return integers, steps
