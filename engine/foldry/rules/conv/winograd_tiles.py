"""Which Winograd tiles are worth timing for a convolution."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

from foldry.algebra import Int
from foldry.graph.facts import static
from foldry.graph.parameters import Window

# Rounding errors grow steeply with the number of products along an axis, and multiply across axes.
_MOST_PRODUCTS_IN_STRIPS = 9
_MOST_PRODUCTS_IN_SQUARES = 6
_FEWEST_CHANNELS = 32
"""The transforms cost the same for each channel; what they save grows with the channels."""
_FEWEST_CHANNELS_IN_SQUARES = 128
_FEWEST_MULTIPLICATIONS = 1 << 24
_WEIGHT_FETCH = 10
"""Fetching a weight from memory takes about as long as this many multiplications."""
_MOST_GATHERED = 32
_LANES = 16
"""Gathered tiles are multiplied this many at a time, and their weights arrive meanwhile."""
_MARGIN = 0.9
_TYPICAL_SIZE = 32
"""Stands in for a dynamic height or width."""


class Tile(NamedTuple):
    """The outputs that are computed together. Along an axis with 1, nothing is transformed."""

    rows: int
    columns: int
    gathered: bool = False
    """Whether it is spelled for small images."""

    def __str__(self) -> str:
        return f"{self.rows}x{self.columns}" + "-gathered" * self.gathered


def is_plain(window: Window) -> bool:
    return window.stride == window.dilation == 1 and static(window.kernel) > 1


def promising_tiles(result: Sequence[Int], inputs: int, windows: Sequence[Window]) -> list[Tile]:
    """The best strip by a rough estimate, and the best square where that promises more still."""
    batch, outputs, *image = result
    images = batch if isinstance(batch, int) else 1
    sizes = [size if isinstance(size, int) else _TYPICAL_SIZE for size in image]
    kernel = [static(window.kernel) for window in windows]
    to_beat = _cost(Tile(1, 1), images, sizes, kernel)
    channels = min(inputs, static(outputs))
    if channels < _FEWEST_CHANNELS or to_beat * inputs * static(outputs) < _FEWEST_MULTIPLICATIONS:
        return []

    families = [[Tile(rows, 1) for rows in _steps(kernel[0], _MOST_PRODUCTS_IN_STRIPS)]]
    if channels >= _FEWEST_CHANNELS_IN_SQUARES and is_plain(windows[1]):
        heights, widths = (_steps(taps, _MOST_PRODUCTS_IN_SQUARES) for taps in kernel)
        squares = [Tile(rows, columns) for rows in heights for columns in widths]
        if sizes == image and any(_count(tile, sizes) <= _MOST_GATHERED for tile in squares):
            squares = [tile._replace(gathered=True) for tile in squares]
        families.append(squares)
    found = []
    for family in filter(None, families):
        cost, tile = min((_cost(tile, images, sizes, kernel), tile) for tile in family)
        if cost < _MARGIN * to_beat:
            found.append(tile)
            to_beat = cost
    return found


def _steps(taps: int, most_products: int) -> range:
    return range(2, most_products - taps + 2)


def _cost(tile: Tile, images: int, sizes: Sequence[int], kernel: Sequence[int]) -> int:
    """In multiplications, for each pair of an input and an output channel."""
    weights = (tile.rows + kernel[0] - 1) * (tile.columns + kernel[1] - 1)
    if tile.gathered:
        return weights * images * ceil(_count(tile, sizes) / _LANES) * _LANES
    return weights * (images * _count(tile, sizes) + _WEIGHT_FETCH)


def _count(tile: Tile, sizes: Sequence[int]) -> int:
    return ceil(sizes[0] / tile.rows) * ceil(sizes[1] / tile.columns)
