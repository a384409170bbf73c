"""Batch norm, and scales and shifts by channel, moved into the weights beside them."""

from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import (
    constant,
    is_constant,
    number,
    operand,
    param,
    rank,
    shape,
    static_shape,
)
from foldry.graph.parameters import permutation
from foldry.rewriting import (
    Builder,
    expect,
    is_private,
    made_by,
    producer,
    require,
    require_private,
    rule,
)
from foldry.rules.layers import LAYERS, Layer, stored_like
from foldry.weights import Array


class Affine(NamedTuple):
    """x * scale + shift, with one number of each for each channel."""

    scale: Array
    shift: Array


@rule("fuse.batch-norm-into-weights", "BatchNormalization")
def batch_norm_into_weights(norm: ir.Node, g: Builder) -> ir.Value:
    """BatchNormalization(layer(x)) -> the Conv, ConvTranspose, Gemm or MatMul with new weights."""
    source = _Source.of(operand(norm, 0))
    training = param(norm, "training_mode") or any(value.name for value in norm.outputs[1:])
    require(not training, "in training mode, the statistics come from the batch")
    expect(source.axis == 1 - rank(operand(norm, 0)) and param(norm, "spatial", 1))
    given = [operand(norm, position) for position in range(1, 5)]
    require(all(map(is_constant, given)), "the parameters and statistics are not all constants")
    gain, bias, mean, variance = (constant(value).astype(np.float64) for value in given)
    with np.errstate(all="ignore"):
        scale = gain / np.sqrt(variance + param(norm, "epsilon"))
        return source.followed_by(g, Affine(scale, bias - mean * scale))


@rule("fuse.scale-into-weights", ("Mul", "Div"))
def scale_into_weights(node: ir.Node, g: Builder) -> ir.Value:
    """layer(x) * scale -> the layer with scaled weights, for a constant scale by channel."""
    x, given = _with_constant(node)
    # One number times a result that has other readers begins many an activation: no near miss.
    expect(is_private(x) or number(given) is None)
    expect(number(given) != 0)  # Weights of zero would lose the signs and NaNs that it keeps.
    source = _Source.of(x)
    return source.followed_by(g, _affine(node, x, given, source.axis, source.layer.outputs))


@rule("fuse.shift-into-bias", ("Add", "Sub"))
def shift_into_bias(node: ir.Node, g: Builder) -> ir.Value:
    """layer(x) + shift -> the layer with that bias, for a constant shift by channel."""
    x, given = _with_constant(node)
    source = _Source.of(x)
    # An Add after it is the only bias that a MatMul can have.
    is_bare = source.layer.node.op_type == "MatMul" and source.layer.bias is None
    expect(not is_bare or node.op_type == "Sub")
    return source.followed_by(g, _affine(node, x, given, source.axis, source.layer.outputs))


@rule("fuse.input-scale-into-weights", LAYERS)
def input_scale_into_weights(node: ir.Node, g: Builder) -> ir.Value:
    """layer(x * scale) -> the layer with scaled weights, for a constant scale by channel."""
    scaling = producer(operand(node, 0), "Mul", "Div")
    layer, (x, given) = Layer.of(node), _with_constant(scaling)
    # The end of a longer product may be part of a GELU or a norm that the runtime would fuse.
    expect(not made_by(x, "Mul", "Div"))
    scale = _affine(scaling, x, given, layer.input_axis, layer.inputs).scale
    require_private(scaling)
    return g.like(node, x, layer.scaled_weights(g, scale, of_outputs=False), *node.inputs[2:])


class _Source(NamedTuple):
    """A layer, and the nodes from it to the value that it computes."""

    layer: Layer
    path: list[ir.Node]
    perm: list[int] | None

    @staticmethod
    def of(value: ir.Value) -> "_Source":
        path, bias, perm = [], None, None
        if (transpose := made_by(value, "Transpose")) is not None:
            path.append(transpose)
            value, perm = operand(transpose, 0), permutation(transpose)
        if (add := made_by(value, "Add")) is not None:
            path.append(add)
            value, bias = _with_constant(add)
        node = producer(value, *(LAYERS if add is None else ["MatMul"]))
        return _Source(Layer.of(node, bias), [*path, node], perm)

    @property
    def axis(self) -> int:
        if self.perm is None:
            return self.layer.axis
        return self.perm.index(self.layer.axis + len(self.perm)) - len(self.perm)

    def followed_by(self, g: Builder, affine: Affine) -> ir.Value:
        layer = self.layer
        require_private(*self.path)
        expect(np.isfinite(affine).all() and affine.scale.shape == (layer.outputs,))
        bias = None
        if layer.bias is not None or affine.shift.any():
            old = layer.constant_bias()
            bias = stored_like(g, old * affine.scale + affine.shift, layer.weights)
        result = layer.rebuilt(g, layer.scaled_weights(g, affine.scale, of_outputs=True), bias)
        return result if self.perm is None else g.transpose(result, self.perm)


def _with_constant(node: ir.Node) -> tuple[ir.Value, ir.Value]:
    """The varying operand and the constant one of arithmetic that is affine in the former."""
    left, right = operand(node, 0), operand(node, 1)
    if is_constant(right):
        return left, right
    expect(node.op_type != "Div" and is_constant(left))
    return right, left


def _affine(node: ir.Node, x: ir.Value, given: ir.Value, axis: int, channels: int) -> Affine:
    dims = static_shape(given)
    expect(not dims or len(dims) <= rank(x))
    along = enumerate(dims, -len(dims))
    expect(all(n == 1 or (at == axis and n == channels == shape(x)[axis]) for at, n in along))
    numbers = np.broadcast_to(constant(given).astype(np.float64).ravel(), channels)
    ones, zeros = np.ones(channels), np.zeros(channels)
    if node.op_type == "Div":
        expect(numbers.all())
        return Affine(1 / numbers, zeros)
    if node.op_type == "Sub":
        return Affine(ones, -numbers) if x is node.inputs[0] else Affine(-ones, numbers)
    return Affine(numbers, zeros) if node.op_type == "Mul" else Affine(ones, numbers)
