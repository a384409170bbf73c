"""Heads that share their keys and values need no copies of them."""

import onnx_ir as ir

from foldry.graph.facts import operand, rank, shape, static
from foldry.graph.parameters import permutation
from foldry.rewriting import Builder, expect, made_by, producer, rule
from foldry.rules.attention.pattern import attention_at, with_rank


@rule("attention.share-heads", "Softmax")
def share_heads(softmax: ir.Node, g: Builder) -> dict[ir.Value, ir.Value]:
    """Let the products broadcast grouped keys and values, instead of repeating them."""
    attention = attention_at(softmax)
    values, group = _unrepeated(attention.values)
    turn = made_by(attention.keys, "Transpose")
    expect(turn is None or permutation(turn) == [0, 1, 3, 2])
    keys, key_group = _unrepeated(operand(turn, 0) if turn else attention.keys)
    groups, mixed = shape(values)[1], attention.mix.outputs[0]
    expect((shape(keys)[1], key_group) == (groups, group) and rank(mixed) == 4)

    def grouped(value: ir.Value) -> ir.Value:
        value = with_rank(g, value, 4)
        batch, heads, *rest = shape(value)
        if heads == 1:
            return g.op("Unsqueeze", value, axes=[1])
        expect(heads == groups * group)
        return g.reshape(value, [batch, groups, group, *rest])

    keys = g.transpose(keys, [0, 1, 2, 4, 3]) if turn else keys
    product = g.op("MatMul", grouped(attention.queries), keys)
    weights = attention.weights_from(g, product, {side: grouped(side) for side in attention.sides})
    return {mixed: g.reshape(g.op("MatMul", weights, values), shape(mixed))}


def _unrepeated(value: ir.Value) -> tuple[ir.Value, int]:
    """As [batch, groups, 1, ...], and how many heads in a row share each."""
    repeated = operand(producer(value, "Reshape"), 0)
    source = operand(producer(repeated, "Expand", "Tile"), 0)
    expect(rank(repeated) == 5)
    batch, groups, group, *rest = shape(repeated)
    expect(shape(source) == (batch, groups, 1, *rest))
    expect(shape(value) == (batch, groups * group, *rest))
    return source, static(group)
