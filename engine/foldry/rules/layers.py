"""Operators that are linear in constant weights, seen as weights and a bias for each channel."""

import math
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import (
    constant,
    dtype,
    is_constant,
    is_float,
    is_literal,
    operand,
    optional_operand,
    param,
    rank,
    static_shape,
)
from foldry.graph.usage import is_read_once
from foldry.rewriting import Builder, expect, require, require_unshared
from foldry.weights import Array

LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")


@dataclass(frozen=True)
class Layer:
    node: ir.Node
    bias: ir.Value | None
    """For MatMul, which has no such operand, what the Add after it adds."""

    @staticmethod
    def of(node: ir.Node, bias: ir.Value | None = None) -> "Layer":
        weights = operand(node, 1)
        expect(is_literal(weights) and is_float(weights) and 0 not in static_shape(weights))
        expect(node.op_type != "MatMul" or rank(weights) == 2)
        return Layer(node, optional_operand(node, 2) or bias)

    @property
    def weights(self) -> ir.Value:
        return operand(self.node, 1)

    @property
    def axis(self) -> int:
        """The channel axis of the result, counted from the back."""
        return 1 - rank(self.weights)

    @property
    def input_axis(self) -> int:
        return -2 if param(self.node, "transA") else self.axis

    @property
    def outputs(self) -> int:
        return self._channels(self._outputs_lead)

    @property
    def inputs(self) -> int:
        return self._channels(not self._outputs_lead)

    @property
    def _outputs_lead(self) -> bool:
        """Whether the first axis of the weights is for the outputs, and the second for inputs."""
        return self.node.op_type == "Conv" or bool(param(self.node, "transB"))

    def _channels(self, leading: bool) -> int:
        first, second, *_ = static_shape(self.weights)
        return first if leading else second * int(param(self.node, "group", 1))

    def matrix(self) -> Array:
        """A Gemm's or MatMul's weights, with a column for each output."""
        weights = constant(self.weights)
        weights = weights.T if param(self.node, "transB") else weights
        return weights if (alpha := param(self.node, "alpha", 1)) == 1 else weights * alpha

    def scaled_weights(self, g: Builder, scale: Array, *, of_outputs: bool) -> ir.Value:
        """The weights, with one factor for each output channel or for each input channel."""
        if (scale == 1).all():
            return self.weights
        require_unshared(self.weights)
        weights, groups = constant(self.weights), param(self.node, "group", 1)
        grouped = weights.reshape(groups, weights.shape[0] // groups, weights.shape[1], -1)
        layout = (groups, -1, 1, 1) if of_outputs == self._outputs_lead else (groups, 1, -1, 1)
        with np.errstate(all="ignore"):
            factors = scale.astype(np.promote_types(weights.dtype, np.float32)).reshape(layout)
            scaled = (grouped * factors).reshape(weights.shape)
        return stored_like(g, scaled, self.weights)

    def constant_bias(self) -> Array:
        """What is added to the product, in double precision."""
        if self.bias is None:
            return np.zeros(())
        require(is_constant(self.bias), "the bias is not a constant")
        dims = static_shape(self.bias)
        is_row = math.prod(dims) == 1 or math.prod(dims) == dims[-1] == self.outputs
        # Any other bias could take more room once it is scaled.
        expect(
            is_row
            or (is_literal(self.bias) and is_read_once(self.bias) and dims[-1] == self.outputs)
        )
        return constant(self.bias).astype(np.float64) * float(param(self.node, "beta", 1))

    def bias_row(self) -> Array:
        """The bias for each output, where all rows have the same."""
        return np.broadcast_to(self.constant_bias().ravel(), self.outputs)

    def rebuilt(self, g: Builder, weights: ir.Value, bias: ir.Value | None) -> ir.Value:
        """The layer with other weights, and a bias that is added as it is."""
        x = operand(self.node, 0)
        if bias is None:
            return g.like(self.node, x, weights, *self.node.inputs[2:])
        if self.node.op_type == "MatMul":
            return g.op("Add", g.like(self.node, x, weights), bias)
        return g.like(self.node, x, weights, bias, beta=None)


def stored_like(g: Builder, array: Array, like: ir.Value) -> ir.Value:
    """A constant of the type of `like`, which must hold the numbers to its usual precision."""
    limits = np.finfo(dtype(like).numpy())
    largest = max(float(array.max()), -float(array.min()))
    require(
        largest == 0 or float(limits.tiny) <= largest <= float(limits.max),
        "the combined constants would be out of range for their type",
    )
    return g.constant(array, dtype(like))
