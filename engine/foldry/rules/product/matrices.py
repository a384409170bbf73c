"""Products with a stored matrix, whether they are written as MatMul or as Gemm."""

from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import (
    dtype,
    is_constant,
    operand,
    operands,
    optional_operand,
    param,
    rank,
    shape,
    static_shape,
)
from foldry.graph.operators import PRODUCTS
from foldry.graph.usage import is_read_once
from foldry.rewriting import (
    Builder,
    expect,
    is_dequantized,
    is_private,
    made_by,
    producer,
    require_unshared,
)
from foldry.rules.layers import Layer, stored_like
from foldry.weights import Array


@dataclass(frozen=True)
class Linear:
    """x @ matrix + bias, where the bias is a constant row or absent."""

    layer: Layer

    @staticmethod
    def of(node: ir.Node, bias: ir.Value | None) -> "Linear":
        """The product with this bias, whatever addend a Gemm has."""
        layer, x = replace(Layer.of(node), bias=bias), operand(node, 0)
        expect(not param(node, "transA") and not is_dequantized(x))
        # Half precision rounds between the layers, by more than a comparison allows.
        expect(dtype(layer.weights) != ir.DataType.FLOAT16)
        if layer.bias is not None:
            expect(is_constant(layer.bias) and rank(layer.bias) <= rank(x))
            expect(set(static_shape(layer.bias)[:-1]) <= {1})
            expect(shape(layer.bias)[-1:] in ((), (1,), (layer.outputs,)))
        return Linear(layer)

    @staticmethod
    def computing(value: ir.Value) -> "Linear":
        """The layer whose result this is, and of which nothing else is read."""
        expect(is_private(value) and is_read_once(value))
        if (add := made_by(value, "Add")) is None:
            node = producer(value, *PRODUCTS)
            return Linear.of(node, optional_operand(node, 2))
        bare, bias = sorted(operands(add), key=is_constant)
        expect(is_private(bare))
        return Linear.of(producer(bare, "MatMul"), bias)

    @property
    def x(self) -> ir.Value:
        return operand(self.layer.node, 0)

    @property
    def cost(self) -> int:
        """Multiplications for each row."""
        return self.layer.inputs * self.layer.outputs

    def matrix(self) -> Array:
        """For use in place of the stored weights."""
        require_unshared(self.layer.weights)
        matrix = self.layer.matrix()
        expect(np.isfinite(matrix).all())
        return matrix

    def bias(self) -> Array:
        row = self.layer.bias_row()
        expect(np.isfinite(row).all())
        return row

    def with_parameters(self, g: Builder, matrix: Array, bias: Array) -> ir.Value:
        """Another layer on the same input."""
        like = self.layer.weights
        weights = stored_like(g, matrix, like)
        if not bias.any():
            return g.op("MatMul", self.x, weights)
        if rank(self.x) == 2:
            return g.op("Gemm", self.x, weights, stored_like(g, bias, like))
        return g.op("Add", g.op("MatMul", self.x, weights), stored_like(g, bias, like))
