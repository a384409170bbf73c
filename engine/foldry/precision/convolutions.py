"""Convolutions in int8."""

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import attribute_values, operand, optional_operand, param
from foldry.graph.parameters import padded_windows
from foldry.precision import smoothing
from foldry.precision.activations import Activations
from foldry.precision.grids import Grid, grid_for, weight_steps
from foldry.precision.layer import (
    HALF,
    Layer,
    Seen,
    Successors,
    in_float,
    in_half,
    is_float_weight,
    only_reader,
    stored,
)
from foldry.precision.patches import as_matrix, is_one_product, patches
from foldry.rewriting.builder import Builder
from foldry.rewriting.match import made_by
from foldry.weights import Array

_STATIC, _DYNAMIC, _SMOOTHED = "int8, static", "int8", "int8, smoothed"
_HEADROOM = 1.5
"""Clipping harms far more than rounding, and other inputs will reach further than the samples."""
_WORTH_SMOOTHING = 0.5
"""Of the noise. It costs a pass over the input, and a variant more to time."""


def is_convolution(node: ir.Node) -> bool:
    is_conv = node.op_type == "Conv" and not node.domain
    return is_conv and all(is_float_weight(value) for value in node.inputs[1:] if value)


def by_input_channel(conv: ir.Node) -> Array:
    kernel = np.moveaxis(stored(operand(conv, 1)), 1, 0)
    return kernel.reshape(len(kernel), -1)


class Convolution(Layer):
    rule = "precision.convolution"

    def __init__(self, node: ir.Node) -> None:
        super().__init__(node)
        self._node = node
        # What an activation cuts off need not be on the result's grid.
        clamp = only_reader(node.outputs[0], "Relu", "Clip") or node
        self._result = str(clamp.outputs[0].name)

    def watched(self) -> dict[str, int]:
        return {self.input: 1, self._result: 1}

    def calibrate(self, seen: Seen) -> dict[str, float]:
        self._mean = seen[self.input].mean
        self._grids = _grid(seen[self.input]), _grid(seen[self._result])
        noises = {_STATIC: 1, _DYNAMIC: 0.3}
        if is_one_product(self._node):
            given, matrix = seen[self.input], by_input_channel(self._node)
            self._smoothing = smoothing.best(given, matrix)
            plain, smoothed = (
                smoothing.noise(given, matrix, way, by_row=False)
                for way in (smoothing.none(given), self._smoothing)
            )
            if smoothed < _WORTH_SMOOTHING * plain:
                noises[_SMOOTHED] = noises[_DYNAMIC] * smoothed / plain
        return noises

    def lower(self, node: ir.Node, g: Builder, variant: str) -> Successors:
        if variant == HALF:
            return {node.outputs[0]: in_half(node, g)}
        if variant == _STATIC:
            return self._static(node, g)
        if is_one_product(node):
            return {node.outputs[0]: self._as_product(node, g, variant == _SMOOTHED)}
        return {node.outputs[0]: self._dynamic(node, g)}

    def _as_product(self, node: ir.Node, g: Builder, is_smoothed: bool) -> ir.Value:
        """The runtime cancels the transposes between one such layer and the next."""
        integers, steps, bias = self._weights(
            node, self._smoothing.scale if is_smoothed else 1, in_either_order=False
        )
        axes = range(2, integers.ndim)
        x = g.op("Transpose", operand(node, 0), perm=[0, *axes, 1])
        x = g.op("Mul", x, self._smoothing.factor) if is_smoothed else x
        rounded, step, zero = g.multi_op("DynamicQuantizeLinear", 3, x)
        rows = patches(rounded, zero, padded_windows(node), g)
        sums = g.op("MatMulInteger", rows, as_matrix(integers), zero, np.int8(0))
        y = g.op("Add", in_float(sums, step, steps, g), bias)
        return g.op("Transpose", y, perm=[0, axes[-1], *(axis - 1 for axis in axes)])

    def _dynamic(self, node: ir.Node, g: Builder) -> ir.Value:
        integers, steps, bias = self._weights(node)
        rounded, step, zero = g.multi_op("DynamicQuantizeLinear", 3, operand(node, 0))
        sums = g.op("ConvInteger", rounded, integers, zero, **attribute_values(node))
        steps, bias = (each.reshape(-1, *[1] * (integers.ndim - 2)) for each in (steps, bias))
        return g.op("Add", in_float(sums, step, steps, g), bias)

    def _static(self, node: ir.Node, g: Builder) -> Successors:
        (integers, steps, bias), (before, after) = self._weights(node), self._grids
        whole_bias = np.rint(bias / (before.step * steps))
        weights = integers, steps, np.zeros(len(steps), np.int8)
        y = g.op(
            "QLinearConv", _rounded(operand(node, 0), before, g), *before, *weights, *after,
            whole_bias.astype(np.int32), **attribute_values(node),
        )  # fmt: skip
        # On a grid that starts at zero, saturation is the Relu.
        relu = only_reader(node.outputs[0], "Relu")
        return {(relu or node).outputs[0]: g.op("DequantizeLinear", y, *after)}

    def _weights(
        self, node: ir.Node, scale: Array | int = 1, *, in_either_order: bool = True
    ) -> tuple[Array, Array, Array]:
        """The bias makes up for what rounding does to the mean input."""
        kernel = (stored(operand(node, 1)).T * np.reshape(scale, (-1, 1)).astype(np.float32)).T
        bias = 0 if (given := optional_operand(node, 2)) is None else stored(given)
        steps = weight_steps(as_matrix(kernel))
        if in_either_order:
            # A runtime's convolution may put the channels first, and must not saturate then.
            steps = np.maximum(steps, weight_steps(kernel.reshape(len(kernel), -1).T))
        # The bias is counted in the same steps, and has 32 bits.
        steps = np.maximum(steps, np.abs(bias) / self._grids[0].step / 2**29).astype(np.float32)
        integers = np.rint(kernel.T / steps).T.astype(np.int8)
        lost = kernel - (integers.T * steps).T
        means = (self._mean / scale).reshape(param(node, "group"), -1)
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
