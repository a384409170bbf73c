"""Operators that make, move or select elements."""

from typing import Any

import numpy as np
import onnx_ir as ir

from foldry.foreign.relax.lowering.table import LOWERINGS, lowers, reshaped, scalar, stored
from foldry.foreign.relax.operators.movement import PAD_MODES
from foldry.foreign.relax.terms import Shape, call, need
from foldry.graph.facts import constant, is_literal, operand, operands, param, shape, static
from foldry.graph.parameters import cuts, padding, permutation


@lowers("Reshape", "Flatten", "Squeeze")
def _reshape(node: ir.Node, x: ir.Value) -> Any:
    if node.op_type == "Squeeze" and (axes := param(node, "axes")):
        return call("squeeze", x, axis=axes)
    return reshaped(x, [*shape(node.outputs[0])])


@lowers("ConstantOfShape")
def _full(node: ir.Node, x: ir.Value) -> Any:
    fill = 0 if (value := param(node, "value")) is None else value.numpy().item()
    return call("full", Shape(shape(node.outputs[0])), scalar(fill, node.outputs[0]))


@lowers("Split")
def _split(node: ir.Node, x: ir.Value) -> Any:
    axis = param(node, "axis")
    *ends, _ = np.cumsum([static(shape(part)[axis]) for part in node.outputs]).tolist()
    return call("split", x, ends, axis=axis) if ends else x


@lowers("Slice")
def _slice(node: ir.Node, x: ir.Value) -> Any:
    axes = [*cuts(node)]
    begin, end = (constant(operand(node, n)).tolist() for n in (1, 2))
    # TVM adds the size to a negative bound, and subtracts one bound from the other.
    begin, end = ([min(max(n, -(2**62)), 2**62) for n in bounds] for bounds in (begin, end))
    return call("strided_slice", x, axes, begin, end, param(node, "steps", [1] * len(axes)))


@lowers("Gather")
def _gather(node: ir.Node, x: ir.Value) -> Any:
    indices, axis = operand(node, 1), param(node, "axis")
    if is_literal(indices) and (constant(indices) < 0).any():
        indices = stored(constant(indices) % static(shape(x)[axis]))
    return call("take", x, indices, axis=axis)


@lowers("Pad")
def _pad(node: ir.Node, x: ir.Value) -> Any:
    widths = [static(width) for pair in padding(node) for width in pair]
    need(min(widths) >= 0, "Relax's pad cannot crop")
    mode = next(relax for relax, onnx in PAD_MODES.items() if onnx == param(node, "mode"))
    fill = float(np.reshape(param(node, "constant_value", 0), ()))
    return call("nn.pad", x, widths, pad_mode=mode, pad_value=fill)


LOWERINGS.update(
    Identity=lambda _, x: x,
    Transpose=lambda node, x: call("permute_dims", x, axes=permutation(node)),
    Unsqueeze=lambda node, x: call("expand_dims", x, axis=param(node, "axes")),
    Expand=lambda node, x: call("broadcast_to", x, Shape(shape(node.outputs[0]))),
    Concat=lambda node, _: call("concat", tuple(operands(node)), axis=param(node, "axis")),
    GatherElements=lambda node, _: call("gather_elements", *operands(node), param(node, "axis")),
    Tile=lambda node, x: call("tile", x, param(node, "repeats")),
    Trilu=lambda node, x: call("triu" if param(node, "upper") else "tril", x, param(node, "k", 0)),
)
