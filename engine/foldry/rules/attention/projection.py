"""The linear layers on either side of an attention."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import is_constant, operand, param, rank, shape
from foldry.graph.operators import PRODUCTS
from foldry.graph.usage import is_read_once, uses
from foldry.rewriting import expect, is_private, made_by, producer, reader
from foldry.rules.attention.columns import LAYOUTS, SELECTIONS, all_columns, carried
from foldry.rules.layers import Layer
from foldry.weights import Array


@dataclass(frozen=True)
class Projection:
    layer: Layer
    result: ir.Value
    """After the bias."""
    path: list[ir.Value]
    """The results of the layout changes between the layer and the attention, in order."""
    columns: Array
    """Which of the layer's results, or of its inputs, each element in the attention is."""

    @property
    def is_whole(self) -> bool:
        """Whether the layer serves this operand alone."""
        return np.unique(self.columns).size == self.layer.outputs


def projection_into(value: ir.Value) -> Projection:
    """The layer that computes an operand. Nothing else reads the columns that the operand has."""
    path: list[ir.Value] = []
    while node := made_by(value, *LAYOUTS, *SELECTIONS):
        path.insert(0, value)
        value = operand(node, 0)
    layer, columns = _layer_ending_in(value), all_columns(value)
    for source, result in zip([value, *path], [*path, None], strict=True):
        own = columns if result is None else carried(columns, result)
        _expect_exclusive(source, columns, result, own)
        columns = own
    expect(columns.size)
    return Projection(layer, value, path, columns)


def projection_after(value: ir.Value, columns: Array) -> Projection:
    """The layer that alone reads the value, and the map of columns for its input."""
    path = []
    while (node := reader(value, *LAYOUTS, *PRODUCTS)).op_type in LAYOUTS:
        value = node.outputs[0]
        path.append(value)
        columns = carried(columns, value)
    expect(node.inputs[0] is value and columns.size == columns.shape[-1] == shape(value)[-1])
    result = (
        node.outputs[0] if node.op_type == "Gemm" else reader(node.outputs[0], "Add").outputs[0]
    )
    layer = _layer_ending_in(result)
    expect(layer.node is node)
    return Projection(layer, result, path, columns.ravel())


def _layer_ending_in(value: ir.Value) -> Layer:
    if (add := made_by(value, "Add")) is None:
        layer = Layer.of(producer(value, *PRODUCTS))
    else:
        product, bias = add.inputs[::-1] if is_constant(add.inputs[0]) else add.inputs
        layer = Layer.of(producer(product, "MatMul"), bias)
        result = layer.node.outputs[0]
        expect(is_private(result) and shape(result) == shape(value))
    expect(rank(value) > 1 and not param(layer.node, "transA"))
    expect(layer.bias is None or (is_constant(layer.bias) and set(shape(layer.bias)[:-1]) <= {1}))
    return layer


def _expect_exclusive(
    source: ir.Value, columns: Array, onward: ir.Value | None, own: Array
) -> None:
    if onward is None:
        expect(is_private(source) and is_read_once(source))
        return
    expect(not source.is_graph_output())
    for node, position in uses(source):
        expect(position == 0 and node.graph is source.graph)
        for other in node.outputs:
            if other is not onward and not made_by(other, "Shape"):
                expect(made_by(other, *SELECTIONS))
                expect(not np.isin(carried(columns, other), own).any())
