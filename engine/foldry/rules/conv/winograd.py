"""Winograd's fast convolution in two dimensions."""

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import (
    constant,
    operand,
    optional_operand,
    param,
    rank,
    shape,
    static_shape,
)
from foldry.graph.parameters import padded_windows
from foldry.rewriting import Builder, expect, require, rule
from foldry.rules.conv.filters import depthwise, has_stored_filters
from foldry.rules.conv.non_finite import unless_spoiled
from foldry.rules.conv.winograd_blocked import CHANNELS_LAST, blocked_tiles
from foldry.rules.conv.winograd_gathered import gathered_tiles
from foldry.rules.conv.winograd_tiles import is_plain, promising_tiles


@rule("conv.winograd-2d", "Conv")
def winograd(conv: ir.Node, g: Builder) -> ir.Value:
    """Compute tiles of a 2-D convolution's result from fewer multiplications."""
    weight = operand(conv, 1)
    expect(conv.graph is g.workspace.model.graph)
    expect(has_stored_filters(conv) and rank(weight) == 4 and param(conv, "group") == 1)
    down, across = padded_windows(conv)
    result = shape(conv.outputs[0])
    expect(is_plain(down) and result[3] != 1)
    tiles = promising_tiles(result, static_shape(weight)[1], (down, across))
    expect(tiles)
    by_name = {str(tile): tile for tile in tiles}
    tile = by_name[g.choose(*by_name)]
    require(np.isfinite(constant(weight)).all(), "a weight is not finite")

    spelling = gathered_tiles if tile.gathered else blocked_tiles
    tiled = unless_spoiled(
        g,
        conv,
        spelling(g, conv, (down, across), tile),
        lambda: g.transpose(g.like(conv, operand(conv, 0), weight), CHANNELS_LAST),
    )
    image = g.transpose(tiled, [0, 3, 1, 2])
    # Adding the bias by a convolution takes the runtime straight back to its blocked layout, and
    # gives it something to fuse a residual and an activation into.
    return depthwise(g, image, np.ones((1, 1)), optional_operand(conv, 2))
