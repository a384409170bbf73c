"""Convolutions in int8."""

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import operand, optional_operand, param
from foldry.precision.activations import Activations
from foldry.precision.grids import Grid, grid_for, weight_steps
from foldry.precision.layer import (
    HALF,
    Layer,
    Seen,
    Successors,
    in_half,
    is_float_weight,
    only_reader,
    stored,
)
from foldry.rewriting.builder import Builder
from foldry.rewriting.match import made_by
from foldry.weights import Array

_STATIC, _DYNAMIC = "int8, static", "int8"
_HEADROOM = 1.5
"""Clipping harms far more than rounding, and other inputs will reach further than the samples."""


def is_convolution(node: ir.Node) -> bool:
    is_conv = node.op_type == "Conv" and not node.domain
    return is_conv and all(is_float_weight(value) for value in node.inputs[1:] if value)


class Convolution(Layer):
    rule = "precision.convolution"

    def __init__(self, node: ir.Node) -> None:
        super().__init__(node)
        # What an activation cuts off need not be on the result's grid.
        clamp = only_reader(node.outputs[0], "Relu", "Clip") or node
        self._result = str(clamp.outputs[0].name)

    def watched(self) -> dict[str, int]:
        return {self.input: 1, self._result: 1}

    def calibrate(self, seen: Seen) -> dict[str, float]:
        self._mean = seen[self.input].mean
        self._grids = _grid(seen[self.input]), _grid(seen[self._result])
        return {_STATIC: 1, _DYNAMIC: 0.5}

    def lower(self, node: ir.Node, g: Builder, variant: str) -> Successors:
        if variant == HALF:
            return {node.outputs[0]: in_half(node, g)}
        x, attributes = operand(node, 0), {n: a.value for n, a in node.attributes.items()}
        integers, steps, bias = self._weights(node)
        if variant == _DYNAMIC:
            rounded, step, zero = g.multi_op("DynamicQuantizeLinear", 3, x)
            sums = g.op("ConvInteger", rounded, integers, zero, **attributes)
            steps, bias = (each.reshape(-1, *[1] * (integers.ndim - 2)) for each in (steps, bias))
            y = g.op("Mul", g.op("Cast", sums, to=ir.DataType.FLOAT), g.op("Mul", step, steps))
            return {node.outputs[0]: g.op("Add", y, bias)}
        before, after = self._grids
        whole_bias = np.rint(bias / (before.step * steps))
        weights = integers, steps, np.zeros(len(steps), np.int8)
        y = g.op(
            "QLinearConv", _rounded(x, before, g), *before, *weights, *after,
            whole_bias.astype(np.int32), **attributes,
        )  # fmt: skip
        # On a grid that starts at zero, saturation is the Relu.
        relu = only_reader(node.outputs[0], "Relu")
        return {(relu or node).outputs[0]: g.op("DequantizeLinear", y, *after)}

    def _weights(self, node: ir.Node) -> tuple[Array, Array, Array]:
        """The bias makes up for what rounding does to the mean input."""
        kernel = stored(operand(node, 1))
        bias = 0 if (given := optional_operand(node, 2)) is None else stored(given)
        # Runtimes take the weights with their channels first or last, and neither may saturate.
        orders = (each.reshape(len(kernel), -1).T for each in (kernel, np.moveaxis(kernel, 1, -1)))
        steps = np.maximum(*map(weight_steps, orders))
        # The bias is counted in the same steps, and has 32 bits.
        steps = np.maximum(steps, np.abs(bias) / self._grids[0].step / 2**29).astype(np.float32)
        integers = np.rint(kernel.T / steps).T.astype(np.int8)
        lost = kernel - (integers.T * steps).T
        means = self._mean.reshape(param(node, "group"), -1)
        means = np.repeat(means, len(kernel) // len(means), axis=0)
        correction = (lost.reshape(*means.shape, -1).sum(axis=2) * means).sum(axis=1)
        return np.ascontiguousarray(integers), steps, (bias + correction).astype(np.float32)


def _grid(seen: Activations) -> Grid:
    return grid_for(_HEADROOM * float(seen.low.min()), _HEADROOM * float(seen.high.max()))


def _rounded(x: ir.Value, grid: Grid, g: Builder) -> ir.Value:
    """The result of another convolution is on this grid already."""
    if (node := made_by(x, "DequantizeLinear")) and made_by(node.inputs[0], "QLinearConv"):
        given = [
            value and value.const_value and stored(value).tolist() for value in node.inputs[1:]
        ]
        if given == [*grid]:
            return operand(node, 0)
    return g.op("QuantizeLinear", x, *grid)
