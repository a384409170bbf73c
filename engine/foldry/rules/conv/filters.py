"""What the rules ask of a convolution, and how one along a line is written as one in a plane."""

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import (
    attribute_values,
    facts,
    is_literal,
    operand,
    optional_operand,
    rank,
    shape,
    static,
    static_shape,
)
from foldry.rewriting import Builder
from foldry.weights import Array

CONVOLUTIONS = ("Conv", "ConvTranspose")
_FOR_ONE_ROW = {"dilations": 1, "kernel_shape": 1, "output_padding": 0, "strides": 1}


def has_stored_filters(conv: ir.Node) -> bool:
    """Whether the runtime can lay the filters out for its blocked kernels when it loads them."""
    weights, bias = operand(conv, 1), optional_operand(conv, 2)
    return (
        is_literal(weights)
        and (bias is None or is_literal(bias))
        and facts(weights).dtype == ir.DataType.FLOAT
        and 0 not in static_shape(weights)
        and "output_shape" not in conv.attributes
    )


def as_row(g: Builder, value: ir.Value) -> ir.Value:
    """[..., length] -> [..., 1, length]. Up to rank 1, broadcasting does the same."""
    return g.op("Unsqueeze", value, axes=[rank(value) - 1]) if rank(value) > 1 else value


def row_attributes(node: ir.Node) -> dict[str, list[int]]:
    """The attributes with which a 1-D window slides along the only row of an image."""
    given = attribute_values(node)
    changed = {name: [first, *given[name]] for name, first in _FOR_ONE_ROW.items() if name in given}
    if "pads" in given:
        before, after = given["pads"]
        changed["pads"] = [0, before, 0, after]
    return changed


def depthwise(
    g: Builder, x: ir.Value, kernel: Array, bias: ir.Value | None = None, **window: object
) -> ir.Value:
    """Every channel, filtered with the same kernel."""
    channels = static(shape(x)[1])
    weight = np.tile(kernel.astype(np.float32), (channels, 1, 1, 1))
    return g.op("Conv", x, weight, bias, group=channels, **window)
