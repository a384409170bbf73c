"""Other ways to run an attention, of which the fastest depends on the processor and the sizes."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import dtype, fits_within, operand, product, shape, static
from foldry.graph.parameters import Cut, permutation
from foldry.rewriting import Builder, Phase, expect, made_by, reader, rule
from foldry.rewriting.target import RUNTIME_DOMAIN
from foldry.rules.attention.pattern import Attention, attention_at, transposed, with_rank

_LEAST_SCORES = 128 * 128
"""For each head. Fewer stay in the cache anyway."""
_BLOCK_SCORES = 512 * 1024
_MOST_BLOCKS = 16
_PLAIN_LOOPS_SINCE, _STANDARD_SINCE = 11, 23
_TOKENS_FIRST = [0, 2, 1, 3]
_RUNTIME_OPERATOR = f"{RUNTIME_DOMAIN}.MultiHeadAttention"


@rule("attention.kernel", "Softmax", phase=Phase.CHOOSE)
def kernel(softmax: ir.Node, g: Builder) -> dict[ir.Value, ir.Value]:
    """Run attention head by head, so that the scores stay in the cache, or as one operator."""
    attention = attention_at(softmax)
    scores = shape(softmax.outputs[0])
    expect(len(scores) == 4 and static(scores[1]) > 1 and scores[2] != 1)
    for value in (attention.queries, attention.keys, attention.values):
        expect(shape(value)[:-2] == scores[:2])
    expect(shape(attention.product.outputs[0]) == scores)
    expect(all(fits_within(side, softmax.outputs[0]) for side in attention.sides))
    # Every variant can give the layout that the output projection needs.
    turn = reader(attention.mix.outputs[0], "Transpose")
    expect(variants := _variants(g, attention))
    result = variants[g.choose(*variants)]()
    perm = [_TOKENS_FIRST[axis] for axis in permutation(turn)]
    return {turn.outputs[0]: transposed(g, result, perm)}


def _variants(g: Builder, attention: Attention) -> dict[str, Callable[[], ir.Value]]:
    """Each builds [batch, query, head, feature]."""
    found: dict[str, Callable[[], ir.Value]] = {}
    size = product(shape(attention.softmax.outputs[0])[2:])
    can_loop = g.opset >= _PLAIN_LOOPS_SINCE
    if can_loop and (not isinstance(size, int) or size >= _LEAST_SCORES):
        found["by-head"] = lambda: _by_head(g, attention, 1)
    if can_loop and isinstance(size, int) and size > _BLOCK_SCORES:
        blocks = min(-(-size // _BLOCK_SCORES), _MOST_BLOCKS)
        found["by-block"] = lambda: _by_head(g, attention, blocks)
    steps = [step.node.op_type for step in attention.adjustments]
    if not attention.afterwards and dtype(attention.queries) == ir.DataType.FLOAT:
        # The standard operator has its own idea of a row that is all masked.
        if not steps and g.opset >= _STANDARD_SINCE:
            found["standard"] = lambda: _standard(g, attention)
        if steps in ([], ["Add"]) and g.options.target == "onnxruntime":
            found["runtime"] = lambda: _runtime(g, attention)
    return found


def _by_head(g: Builder, attention: Attention, blocks: int) -> ir.Value:
    batch, heads, count, width = shape(attention.mix.outputs[0])
    sides = {side: with_rank(g, side, 4) for side in attention.sides}
    shared = {s: g.op("Squeeze", v, axes=[1]) for s, v in sides.items() if shape(v)[1] == 1}
    bounds = [static(count) * i // blocks for i in range(blocks + 1)] if blocks > 1 else []
    cuts = [Cut(start, end, 1) for start, end in pairwise(bounds)]

    def one_head(head: ir.Value, more: ir.Value) -> list[ir.Value]:
        given = attention.queries, attention.keys, attention.values
        queries, keys, values = (_head(g, value, head) for value in given)
        own = {side: shared.get(side) or _head(g, value, head) for side, value in sides.items()}

        def attend(cut: Cut | None) -> ir.Value:
            def rows(value: ir.Value) -> ir.Value:
                return g.slice(value, {1: cut}) if cut and shape(value)[1] != 1 else value

            scores = g.op("MatMul", rows(queries), keys)
            weights = attention.weights_from(g, scores, {s: rows(v) for s, v in own.items()})
            return g.op("MatMul", weights, values)

        return [more, g.op("Concat", *map(attend, cuts), axis=1) if cuts else attend(None)]

    stacked = g.op("Loop", np.int64(static(heads)), np.True_, body=g.loop_body(one_head))
    g.declare(stacked, dtype(attention.values), [heads, batch, count, width])
    return g.transpose(stacked, [1, 2, 0, 3])


def _head(g: Builder, value: ir.Value, head: ir.Value) -> ir.Value:
    """Taken from before a Transpose, which then has nothing to do or becomes part of a product."""
    if (turn := made_by(value, "Transpose")) is None:
        return g.op("Gather", value, head, axis=1)
    perm = permutation(turn)
    axis = perm.pop(1)
    part = g.op("Gather", operand(turn, 0), head, axis=axis)
    return g.transpose(part, [own - (own > axis) for own in perm])


def _standard(g: Builder, attention: Attention) -> ir.Value:
    heads = shape(attention.queries)[1]
    return _fused(g, attention, "Attention", [], q_num_heads=heads, kv_num_heads=heads)


def _runtime(g: Builder, attention: Attention) -> ir.Value:
    _, heads, *grid = shape(attention.softmax.outputs[0])
    rest: list[ir.Value | None] = []
    for step in attention.adjustments:
        rest = [None, None, g.op("Expand", step.others[0], [1, 1, *grid])]
    return _fused(g, attention, _RUNTIME_OPERATOR, rest, num_heads=heads)


def _fused(
    g: Builder, attention: Attention, name: str, rest: list[ir.Value | None], **heads: object
) -> ir.Value:
    def joined(value: ir.Value, perm: list[int]) -> ir.Value:
        value = transposed(g, value, perm)
        return g.reshape(value, [*shape(value)[:2], product(shape(value)[2:])])

    queries, values = (joined(v, _TOKENS_FIRST) for v in (attention.queries, attention.values))
    keys = joined(attention.keys, [0, 3, 1, 2])
    dims = [shape(attention.mix.outputs[0])[axis] for axis in _TOKENS_FIRST]
    result = g.op(name, queries, keys, values, *rest, scale=1.0, **heads)
    return g.reshape(g.declare(result, dtype(values), [*dims[:2], dims[2] * dims[3]]), dims)
