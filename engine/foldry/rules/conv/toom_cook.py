"""Winograd's fast convolution, for filters that extend along the last axis only.

Four outputs of five taps take 8 products, not 20. The input transform is strided depthwise Convs
and the products are the groups of one Conv, so both stay in the runtime's blocked layout.
"""

import numpy as np
import onnx_ir as ir

from foldry.algebra import Int
from foldry.graph.facts import constant, operand, optional_operand, param, shape, static_shape
from foldry.graph.parameters import Cut, Window, pads_itself, windows
from foldry.rewriting import Builder, expect, require_unshared, rule, sizes
from foldry.rules.conv.filters import as_row, depthwise, has_stored_filters
from foldry.rules.conv.non_finite import unless_spoiled
from foldry.rules.conv.winograd_matrices import transforms

_TILE = 4
_FEWEST_TAPS = 4
_MOST_TAPS = 5
"""Of one transform. With more, rounding errors grow fast: longer filters go a tile at a time."""
_LEAST_WORK = 400
"""Taps × inputs × outputs / (inputs + outputs). Below it, transforms cost what products save."""


@rule("conv.winograd-1d", "Conv")
def winograd_1d(conv: ir.Node, g: Builder) -> ir.Value:
    """A wide Conv along one axis -> transforms around about half as many multiplications."""
    expect(has_stored_filters(conv) and param(conv, "group") == 1 and not pads_itself(conv))
    expect(conv.graph is g.workspace.model.graph)
    x, weights, bias = operand(conv, 0), operand(conv, 1), optional_operand(conv, 2)
    outputs, inputs, *_, taps = static_shape(weights)
    *across, along = windows(conv)
    expect(across in ([], [Window(1, 1, 1, 0, 0)]) and along.stride == 1)
    expect(taps >= _FEWEST_TAPS and taps * inputs * outputs >= _LEAST_WORK * (inputs + outputs))
    expect(along.dilation % 2)  # Only then do tiles that start evenly cover each position once.
    require_unshared(weights)
    g.choose("tiles")

    filters = constant(weights).reshape(outputs, inputs, taps)
    expect(np.isfinite(filters).all())
    piece = taps if taps <= _MOST_TAPS else _TILE
    filters = np.pad(filters, [(0, 0), (0, 0), (0, -taps % piece)])
    matrices = transforms(_TILE, piece)
    pieces = filters.reshape(outputs, inputs, 1, -1, piece)
    transformed = np.moveaxis((pieces @ matrices.filter.T).astype(np.float32), -1, 0)

    image, step = x if across else as_row(g, x), along.dilation
    # A dilated tile's outputs lie `step` apart, so the first ones come from tiles before the start.
    early = (_TILE - 1) * step // _TILE
    beyond = (_TILE - 1 + -taps % piece) * step
    pads = [0, along.before + early * _TILE, 0, along.after + beyond]
    tiles = [
        depthwise(g, image, row[None], strides=[1, _TILE], dilations=[1, step], pads=pads)
        for row in matrices.input
    ]
    products = g.op(
        "Conv",
        g.op("Concat", *tiles, axis=1),
        transformed.reshape(-1, *transformed.shape[2:]),
        None if bias is None else np.pad(constant(bias), (0, (len(tiles) - 1) * outputs)),
        group=len(tiles),
        dilations=[1, step],
    )

    batch, _, rows, count = shape(products)
    stacked = g.reshape(
        g.transpose(products, [0, 2, 3, 1]), [batch, rows, count, len(tiles), outputs]
    )
    result = g.op("MatMul", matrices.output.astype(np.float32), stacked)
    result = g.reshape(result, [batch, rows, count * _TILE, outputs])
    result = _in_order(g, result, shape(conv.outputs[0])[-1], step, early)

    def direct() -> ir.Value:
        plain = g.like(conv, *conv.inputs)
        return g.transpose(plain if across else as_row(g, plain), [0, 2, 3, 1])

    result = g.transpose(unless_spoiled(g, conv, result, direct), [0, 3, 1, 2])
    return result if across else g.op("Squeeze", result, axes=[2])


def _in_order(g: Builder, tiles: ir.Value, length: Int, step: int, early: int) -> ir.Value:
    """Output j of tile i belongs at position (i - early) × tile + j × step."""
    if step == 1:
        return g.slice(tiles, {2: Cut(0, length, 1)})
    positions = g.op("Range", np.int64(0), sizes.scalar(g, length), 1)
    moves = np.zeros(_TILE, np.int64)
    for j in range(_TILE):
        moves[j * step % _TILE] = early * _TILE + j - j * step
    move = g.op("Gather", moves, g.op("Mod", positions, _TILE))
    return g.op("Gather", tiles, g.op("Add", positions, move), axis=2)
