"""Heads that were merged into the batch get their own axis, so that tokens can be followed."""

import onnx_ir as ir

from foldry.algebra import Int, exact_quotient
from foldry.graph.facts import facts, is_literal, operand, param, product, rank, shape
from foldry.graph.operators import ELEMENTWISE, RESHAPES
from foldry.graph.parameters import normalized_axes, permutation
from foldry.graph.usage import is_read_once
from foldry.rewriting import Builder, NoMatch, Phase, expect, is_private, made_by, producer, rule

_MOST_STEPS = 16


@rule("attention.split-heads", "Reshape", phase=Phase.PRUNE)
def split_heads(node: ir.Node, g: Builder) -> ir.Value:
    """Keep two axes apart, where they are merged for batched products and split again after."""
    source, result = operand(node, 0), node.outputs[0]
    producer(source, "MatMul", "Transpose")
    axis, parts = _divided_axis(source, result)
    return g.reshape(_split(g, source, axis, parts, _MOST_STEPS), shape(result))


@rule("attention.untranspose-weights", "Reshape", phase=Phase.PRUNE)
def untranspose_weights(node: ir.Node, g: Builder) -> ir.Value:
    """Transpose the weights of a Gemm on flattened heads, so that it can become a MatMul."""
    gemm = producer(operand(node, 0), "Gemm")
    rows, weights = operand(gemm, 0), operand(gemm, 1)
    heads = operand(producer(rows, "Reshape"), 0)
    expect(param(gemm, "transB") and is_literal(weights) and is_read_once(weights))
    expect(rank(heads) == 4 and shape(heads)[:2] == shape(node.outputs[0])[:-1])
    plain = g.like(gemm, rows, g.transpose(weights, [1, 0]), *gemm.inputs[2:], transB=None)
    return g.like(node, plain, operand(node, 1))


def _divided_axis(source: ir.Value, result: ir.Value) -> tuple[int, tuple[Int, int]]:
    """An axis of the source within which an axis of the result begins, and its two parts."""
    before, after = shape(source), shape(result)
    expect(0 not in before)
    for axis, extent in enumerate(before[:-1]):
        for start in range(1, len(after)):
            inner = exact_quotient(product(after[start:]), product(before[axis + 1 :]))
            if isinstance(inner, int) and inner > 1:
                outer = exact_quotient(extent, inner)
                if outer is not None and outer != 1:
                    return axis, (outer, inner)
    raise NoMatch


def _split(g: Builder, value: ir.Value, axis: int, parts: tuple[Int, int], steps: int) -> ir.Value:
    """The value with two axes for that one, computed so from where they were merged."""
    dims = shape(value)
    expect(dims[axis] == product(parts))
    merge = made_by(value, *RESHAPES)
    if merge or facts(value).fixed:
        source = operand(merge, 0) if merge else value
        return g.reshape(source, [*dims[:axis], *parts, *dims[axis + 1 :]])
    node = producer(value, "Transpose", "Softmax", "MatMul", *ELEMENTWISE)
    expect(steps and is_private(value))
    if node.op_type == "Transpose":
        perm = permutation(node)
        own = perm[axis]
        longer = [each + (each > own) for each in perm]
        longer.insert(axis + 1, own + 1)
        return g.transpose(_split(g, operand(node, 0), own, parts, steps - 1), longer)
    if node.op_type == "Softmax":
        expect(normalized_axes(node) == [len(dims) - 1] != [axis])
        return g.like(node, _split(g, operand(node, 0), axis, parts, steps - 1), axis=len(dims))
    if node.op_type == "MatMul":
        expect(axis < len(dims) - 2 and all(rank(operand(node, i)) == len(dims) for i in (0, 1)))
    if node.op_type == "Clip":  # Its bounds must stay single numbers.
        return g.like(node, _split(g, operand(node, 0), axis, parts, steps - 1), *node.inputs[1:])

    def alike(given: ir.Value | None) -> ir.Value | None:
        if given is None or (own := axis - len(dims) + rank(given)) < 0:
            return given
        if shape(given)[own] == 1:
            return g.op("Unsqueeze", given, axes=[own])
        return _split(g, given, own, parts, steps - 1)

    return g.like(node, *map(alike, node.inputs))
