"""Winograd tiles for small images of fixed size, where fetching the weights takes most time.

The weights are the left operand of one batched MatMul. The runtime then reads them once, evenly
and while it computes, whereas its convolutions wait for them in bursts.
"""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import operand, shape, static, static_shape
from foldry.graph.parameters import Window
from foldry.rewriting import Builder
from foldry.rules.conv.winograd_blocked import CHANNELS_LAST
from foldry.rules.conv.winograd_matrices import Transforms, transforms
from foldry.rules.conv.winograd_tiles import Tile
from foldry.weights import Array


def gathered_tiles(g: Builder, conv: ir.Node, windows: Sequence[Window], tile: Tile) -> ir.Value:
    """The convolution without its bias, and with channels last."""
    x, weight = operand(conv, 0), operand(conv, 1)
    outputs, inputs, *kernel = static_shape(weight)
    batch = shape(x)[0]
    height, width = map(static, shape(x)[2:])
    result = [static(size) for size in shape(conv.outputs[0])[2:]]
    by_axis = zip(
        transforms(tile.rows, kernel[0]), transforms(tile.columns, kernel[1]), strict=True
    )
    matrices = Transforms(*(np.kron(*pair).astype(np.float32) for pair in by_axis))
    counts = -(-result[0] // tile.rows), -(-result[1] // tile.columns)
    sources = _sources(height, width, windows, tile, counts)
    products, tiles = sources.shape

    pixels = g.reshape(g.transpose(x, CHANNELS_LAST), [batch, height * width, inputs])
    patches = g.op("Gather", g.op("Pad", pixels, pads=[0, 0, 0, 0, 1, 0]), sources, axis=1)
    data = g.op("MatMul", matrices.input, g.reshape(patches, [batch, products, tiles * inputs]))
    data = g.transpose(g.reshape(data, [batch, products, tiles, inputs]), [0, 1, 3, 2])

    taps = g.transpose(g.reshape(weight, [outputs * inputs, kernel[0] * kernel[1]]), [1, 0])
    filters = g.reshape(g.op("MatMul", matrices.filter, taps), [products, outputs, inputs])
    sums = g.reshape(g.op("MatMul", filters, data), [batch, products, outputs * tiles])

    area = tile.rows * tile.columns
    image = g.reshape(g.op("MatMul", matrices.output, sums), [batch, area, outputs, tiles])
    image = g.reshape(g.transpose(image, [0, 1, 3, 2]), [batch, area * tiles, outputs])
    return g.op("Gather", image, _places(tile, counts)[: result[0], : result[1]], axis=1)


def _sources(
    height: int, width: int, windows: Sequence[Window], tile: Tile, counts: tuple[int, int]
) -> Array:
    """[position in the patch, tile] -> the pixel's number. Padding is one past the last pixel."""
    down, across = windows

    def along(window: Window, step: int, count: int) -> Array:
        offsets = np.arange(step + static(window.kernel) - 1) - window.before
        return np.add.outer(offsets, step * np.arange(count))

    rows = along(down, tile.rows, counts[0])[:, None, :, None]
    columns = along(across, tile.columns, counts[1])[None, :, None, :]
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    numbers = np.where(inside, rows * width + columns, height * width)
    return numbers.reshape(-1, counts[0] * counts[1])


def _places(tile: Tile, counts: tuple[int, int]) -> Array:
    """[row, column] -> the output's number, counted by position in the tile and then by tile."""
    height, width = tile.rows * counts[0], tile.columns * counts[1]
    numbers = np.arange(height * width).reshape(tile.rows, tile.columns, *counts)
    return numbers.transpose(2, 0, 3, 1).reshape(height, width)
