"""Winograd tiles for images of any size, spelled so that the transforms cost little.

Depthwise convolutions transform the input, so it stays in the runtime's blocked layout. Each of
the products down a tile is then a convolution of its own, on data small enough to stay in cache.
Their results are combined with channels last, where whole rows of the image are contiguous.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import onnx_ir as ir

from foldry.algebra import Int
from foldry.graph.facts import operand, shape, static, static_shape
from foldry.graph.parameters import Cut, Window
from foldry.rewriting import Builder
from foldry.rules.conv.filters import depthwise
from foldry.rules.conv.winograd_matrices import Transforms, transforms
from foldry.rules.conv.winograd_tiles import Tile

CHANNELS_LAST = 0, 2, 3, 1


def blocked_tiles(g: Builder, conv: ir.Node, windows: Sequence[Window], tile: Tile) -> ir.Value:
    """The convolution without its bias, and with channels last."""
    x, weight, result = operand(conv, 0), operand(conv, 1), shape(conv.outputs[0])
    down, across = windows
    vertical = transforms(tile.rows, static(down.kernel))
    horizontal = transforms(tile.columns, static(across.kernel)) if tile.columns > 1 else None
    if horizontal:
        x = g.op("Concat", *_transformed(g, x, horizontal, 1, across, result[3]), axis=1)
        across = Window(kernel=1, stride=1, dilation=1, before=0, after=0)
    # Padded here, the rows need no slow steps at their ends when they are multiplied.
    rows = _transformed(g, x, vertical, 0, down, result[2], (across.before, across.after))
    products = [
        g.op(
            "Conv",
            row,
            kernel,
            group=len(horizontal.input) if horizontal else 1,
            strides=[1, across.stride],
            dilations=[1, across.dilation],
        )
        for row, kernel in zip(rows, _kernels(g, weight, vertical, horizontal), strict=True)
    ]
    image = _combined(g, products, vertical, horizontal, tile)
    cuts = {axis: Cut(0, result[axis + 1], 1) for axis in (1, 2)}
    excess = {axis: cut for axis, cut in cuts.items() if cut.end != shape(image)[axis]}
    return g.slice(image, excess) if excess else image


def _transformed(
    g: Builder,
    x: ir.Value,
    matrices: Transforms,
    axis: int,
    window: Window,
    size: Int,
    other_pads: tuple[int, int] = (0, 0),
) -> Iterator[ir.Value]:
    """Each component of the input transform along one image axis, for all tiles at once."""
    step = len(matrices.output)
    after = window.after + (-size % step if isinstance(size, int) else step - 1)
    for taps in matrices.input:
        # Zeros at either end are dropped together with as much padding.
        front = min(int(np.argmax(taps != 0)), window.before)
        back = min(int(np.argmax(taps[::-1] != 0)), after)
        pads, strides = [other_pads, other_pads], [1, 1]
        pads[axis], strides[axis] = (window.before - front, after - back), step
        kernel = np.expand_dims(taps[front : len(taps) - back], 1 - axis)
        yield depthwise(g, x, kernel, pads=np.transpose(pads).ravel(), strides=strides)


def _kernels(
    g: Builder, weight: ir.Value, vertical: Transforms, horizontal: Transforms | None
) -> Iterator[ir.Value]:
    """The transformed weights. They are larger, so the runtime computes them when it loads."""
    outputs, inputs, height, width = static_shape(weight)
    flat = g.reshape(weight, [outputs * inputs, height * width])
    across = horizontal.filter[:, :, None] if horizontal else np.eye(width)[None]
    for down in vertical.filter:
        mixed = g.op("MatMul", flat, np.kron(down[:, None], across).astype(np.float32))
        yield g.reshape(mixed, [len(across) * outputs, inputs, 1, across.shape[2]])


def _combined(
    g: Builder,
    products: list[ir.Value],
    vertical: Transforms,
    horizontal: Transforms | None,
    tile: Tile,
) -> ir.Value:
    """The output transform: an image of whole tiles, with channels last."""
    batch, channels, strips, width = shape(products[0])
    rows = [
        g.reshape(g.transpose(product, CHANNELS_LAST), [batch, strips, 1, width * channels])
        for product in products
    ]
    image = g.op("MatMul", vertical.output.astype(np.float32), g.op("Concat", *rows, axis=2))
    height = strips * tile.rows
    if horizontal:
        components = len(horizontal.input)
        channels = static(channels) // components
        image = g.reshape(image, [batch, height * width, components, channels])
        image = g.op("MatMul", horizontal.output.astype(np.float32), image)
    return g.reshape(image, [batch, height, width * tile.columns, channels])
