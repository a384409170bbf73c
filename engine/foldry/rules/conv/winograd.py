"""Winograd's convolution in two dimensions, spelled so that its transforms cost little.

Depthwise convolutions transform the input, so it stays in the runtime's blocked layout. Each of
the products down a tile is then a convolution of its own, on data small enough to stay in cache.
Their results are combined with channels last, where whole rows of the image are contiguous.
"""

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from foldry.algebra import Int
from foldry.graph.facts import (
    constant,
    operand,
    optional_operand,
    param,
    rank,
    shape,
    static,
    static_shape,
)
from foldry.graph.parameters import Cut, Window, pads_itself, windows
from foldry.rewriting import Builder, expect, require, rule
from foldry.rules.conv.filters import has_stored_filters
from foldry.rules.conv.winograd_matrices import Transforms, transforms
from foldry.rules.conv.winograd_tiles import Tile, is_plain, promising_tiles
from foldry.weights import Array

_CHANNELS_LAST, _CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)


@rule("conv.winograd-2d", "Conv")
def winograd(conv: ir.Node, g: Builder) -> ir.Value:
    """Compute tiles of a 2-D convolution's result from fewer multiplications."""
    x, weight = operand(conv, 0), operand(conv, 1)
    expect(has_stored_filters(conv) and rank(weight) == 4 and param(conv, "group") == 1)
    down, across = _padded_windows(conv)
    result = shape(conv.outputs[0])
    expect(is_plain(down) and result[3] != 1)
    tiles = promising_tiles(result, static_shape(weight)[1], (down, across))
    expect(tiles)
    by_name = {str(tile): tile for tile in tiles}
    tile = by_name[g.choose(*by_name)]
    require(np.isfinite(constant(weight)).all(), "a weight is not finite")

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
    if excess := {axis: cut for axis, cut in cuts.items() if cut.end != shape(image)[axis]}:
        image = g.slice(image, excess)
    # Adding the bias by a convolution takes the runtime straight back to its blocked layout, and
    # gives it something to fuse a residual and an activation into.
    image = g.transpose(image, _CHANNELS_FIRST)
    return _depthwise(g, image, np.ones((1, 1)), optional_operand(conv, 2))


def _padded_windows(conv: ir.Node) -> list[Window]:
    """With the padding that `auto_pad` chooses, which without strides is the same at any size."""
    if not pads_itself(conv):
        return windows(conv)
    padded = []
    for window in windows(conv):
        expect(window.stride == window.dilation == 1)
        total = static(window.kernel) - 1
        before = (total + (param(conv, "auto_pad") == "SAME_LOWER")) // 2
        padded.append(window._replace(before=before, after=total - before))
    return padded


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
        yield _depthwise(g, x, kernel, pads=np.transpose(pads).ravel(), strides=strides)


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
        g.reshape(g.transpose(product, _CHANNELS_LAST), [batch, strips, 1, width * channels])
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


def _depthwise(
    g: Builder, x: ir.Value, kernel: Array, bias: ir.Value | None = None, **window: object
) -> ir.Value:
    """Every channel, filtered with the same kernel."""
    channels = static(shape(x)[1])
    weight = np.tile(kernel.astype(np.float32), (channels, 1, 1, 1))
    return g.op("Conv", x, weight, bias, group=channels, **window)
