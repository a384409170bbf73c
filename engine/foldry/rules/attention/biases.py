"""Biases that a Softmax makes needless: it ignores a shift, and its weights sum to 1."""

import onnx_ir as ir

from foldry.algebra import at_most
from foldry.graph.facts import number, operand, operands, scalar, shape
from foldry.rewriting import Builder, expect, rule
from foldry.rules.attention.pattern import Step, attention_at
from foldry.rules.attention.projection import Projection, projection_after, projection_into
from foldry.rules.layers import stored_like

_COARSE, _ABSORBING = 1e3, 1e30
"""A mask between these rounds the scores of an all-masked row visibly. A larger one erases them."""
_MOST_MASK_VALUES = 32


@rule("attention.drop-key-bias", "Softmax")
def drop_key_bias(softmax: ir.Node, g: Builder) -> dict[ir.Value, ir.Value]:
    """Remove the bias of the keys, which adds the same to all of a query's scores."""
    attention = attention_at(softmax)
    keys = _biased(attention.keys)
    expect(keys.columns.shape[-1] == 1 and all(map(_keeps_a_shift, attention.adjustments)))
    scores = [attention.product, *(step.node for step in attention.adjustments)]
    g.altered += [keys.result, *keys.path, *(node.outputs[0] for node in scores)]
    return {keys.result: _without_bias(g, keys)}


@rule("attention.move-value-bias", "Softmax")
def move_value_bias(softmax: ir.Node, g: Builder) -> dict[ir.Value, ir.Value]:
    """Add the bias of the values to that of the output projection."""
    attention = attention_at(softmax)
    # A guard or a factor can clear weights, and without keys there are none.
    *_, queries, keys = shape(softmax.outputs[0])
    expect(not attention.afterwards and (queries == keys or at_most(1, keys)))
    values, mixed = _biased(attention.values), attention.mix.outputs[0]
    expect(values.columns.shape[-2] == 1 and values.columns.ndim == len(shape(mixed)))
    output = projection_after(mixed, values.columns)
    layer = output.layer
    matrix = layer.matrix()
    moved = values.layer.bias_row()[output.columns].astype(matrix.dtype) @ matrix
    bias = stored_like(g, layer.bias_row() + moved, layer.weights)
    g.altered += [values.result, *values.path, mixed, *output.path]
    return {
        output.result: layer.rebuilt(g, layer.weights, bias),
        values.result: _without_bias(g, values),
    }


def _biased(value: ir.Value) -> Projection:
    projection = projection_into(value)
    expect(projection.layer.bias is not None and projection.is_whole)
    expect(abs(projection.layer.bias_row()).max() < _ABSORBING)
    return projection


def _without_bias(g: Builder, projection: Projection) -> ir.Value:
    node = projection.layer.node
    if node.op_type == "MatMul":
        return node.outputs[0]
    expect(g.opset >= 11)
    return g.like(node, *node.inputs[:2])


def _keeps_a_shift(step: Step) -> bool:
    match step.node.op_type:
        case "Add" | "Sub" | "Sum":
            return not any(map(_rounds_coarsely, step.others))
        case "Mul" | "Div":
            return number(step.others[0]) is not None
        case "Where":
            return (scalar(operand(step.node, 3 - step.position)) or 0) <= -_ABSORBING
    return False


def _rounds_coarsely(mask: ir.Value) -> bool:
    reached = [mask]
    for value in reached:
        if (node := value.producer()) is not None and len(reached) < _MOST_MASK_VALUES:
            reached += operands(node)
    fills = [fill for fill in map(number, reached) if isinstance(fill, float)]
    return any(_COARSE <= abs(fill) < _ABSORBING for fill in fills)
