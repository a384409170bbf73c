"""With few queries, it is less work to project them than all of the keys and values.

For each head, q (x K)' = (q K') x', and p (x V) = (p x) V.
"""

import numpy as np
import onnx_ir as ir

from foldry.algebra import Int
from foldry.graph.facts import PRECISE_TYPES, dtype, operand, rank, shape, static
from foldry.graph.flow import flow
from foldry.graph.usage import is_read_once
from foldry.rewriting import Builder, expect, rule
from foldry.rules.attention.pattern import attention_at, with_rank
from foldry.rules.attention.projection import Projection, projection_into
from foldry.weights import Array

_LEAST_GAIN = 4
"""In multiplications. The products that remain are narrow, and so less efficient."""
_USUAL_TOKENS = 64
_HEADS_AS_QUERIES = [0, 2, 1, 3]


@rule("attention.project-queries", "Softmax")
def project_queries(softmax: ir.Node, g: Builder) -> dict[ir.Value, ir.Value]:
    """Attend to the tokens themselves, and apply the key and value weights to the few queries."""
    attention = attention_at(softmax)
    scores = shape(softmax.outputs[0])
    expect(len(scores) == 4 and dtype(attention.queries) in PRECISE_TYPES)
    batch, heads, count, tokens = scores
    expect(_pays(static(count), tokens, static(shape(attention.queries)[-1])))
    for value in (attention.queries, attention.keys, attention.values):
        expect(shape(value)[:-2] == (batch, heads))
    keys, values = projection_into(attention.keys), projection_into(attention.values)
    for projection, token_axis in ((keys, 3), (values, 2)):
        expect(projection.is_whole and is_read_once(projection.layer.weights))
        expect(projection.columns.shape[:2] == (1, heads))
        expect(projection.columns.shape[token_axis] == 1)
    biased = keys.layer.bias is not None or values.layer.bias is not None
    key_tokens, value_tokens = _tokens(g, keys, 3, biased), _tokens(g, values, 2, biased)

    # One query for each head makes one matrix, so the tokens are read once and not for each head.
    order = _HEADS_AS_QUERIES if count == 1 else [0, 1, 2, 3]
    queries = _by_head(g, attention.queries, _weights(keys, biased).transpose(1, 2, 0))
    product = g.op("MatMul", g.transpose(queries, order), g.transpose(key_tokens, [0, 1, 3, 2]))
    sides = {side: g.transpose(with_rank(g, side, 4), order) for side in attention.sides}
    mixed = g.op("MatMul", attention.weights_from(g, product, sides), value_tokens)
    result = _by_head(g, g.transpose(mixed, order), _weights(values, biased).transpose(1, 0, 2))
    return {attention.mix.outputs[0]: result}


def _pays(queries: int, tokens: Int, width: int) -> bool:
    count = tokens if isinstance(tokens, int) else _USUAL_TOKENS
    return 0 < _LEAST_GAIN * queries * (width + count) <= count * width


def _tokens(g: Builder, projection: Projection, token_axis: int, biased: bool) -> ir.Value:
    """The layer's input as [batch, 1, tokens, width], with a column of ones to carry a bias."""
    source, axes = operand(projection.layer.node, 0), [0, token_axis]
    for value in reversed(projection.path):
        node = value.producer()
        assert node is not None
        flows = [flow(node, axis) for axis in axes]
        expect(all(0 in each for each in flows))
        axes = [each[0] for each in flows]
    expect(rank(source) == 3 and sorted(axes) == [0, 1])
    if biased:
        fill = {"value" if g.opset < 11 else "constant_value": 1.0}
        source = g.op("Pad", source, pads=[0, 0, 0, 0, 0, 1], **fill)
    return g.op("Unsqueeze", g.transpose(source, [*axes, 2]), axes=[1])


def _weights(projection: Projection, biased: bool) -> Array:
    """As [input, head, feature]."""
    matrix = projection.layer.matrix()
    if biased:
        matrix = np.vstack([matrix, projection.layer.bias_row().astype(matrix.dtype)])
    return matrix.take(projection.columns.reshape(projection.columns.shape[1], -1), axis=1)


def _by_head(g: Builder, value: ir.Value, weights: Array) -> ir.Value:
    """[batch, head, query, n] @ [head, n, m], as one product for each head."""
    batch, heads, count, width = shape(value)
    rows = g.reshape(g.transpose(value, [1, 0, 2, 3]), [heads, batch * count, width])
    product = g.op("MatMul", rows, np.ascontiguousarray(weights))
    return g.transpose(g.reshape(product, [heads, batch, count, weights.shape[2]]), [1, 0, 2, 3])
