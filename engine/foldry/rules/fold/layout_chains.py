"""Chains of reshapes, transposes and casts."""

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import (
    Shape,
    dtype,
    elements,
    front_axes,
    operand,
    operands,
    param,
    product,
    rank,
    shape,
)
from foldry.graph.operators import PRODUCTS, REDUCTIONS, RESHAPES, UNARY
from foldry.graph.parameters import permutation, reduced_axes
from foldry.rewriting import Builder, expect, is_private, made_by, producer, rule
from foldry.rewriting.sizes import constant_target


@rule("fold.reshape-chain", RESHAPES)
def reshape_chain(node: ir.Node, g: Builder) -> ir.Value:
    """Do a chain of Reshape, Flatten, Squeeze and Unsqueeze in one step."""
    source = operand(producer(operand(node, 0), *RESHAPES), 0)
    before, after = shape(source), shape(node.outputs[0])
    if before == after:
        return source
    if (added := _extra_ones(after, before)) is not None:
        return g.op("Unsqueeze", source, axes=added)
    if (removed := _extra_ones(before, after)) is not None:
        return g.op("Squeeze", source, axes=removed)
    if (target := constant_target(before, after)) is not None:
        return g.op("Reshape", source, target)
    expect(node.op_type == "Reshape")
    # A zero, written or computed, would copy a dimension of the tensor in between.
    entries = elements(operand(node, 1)).tolist()
    expect(param(node, "allowzero") or not {0, None} & set(entries))
    return g.like(node, source, operand(node, 1))


def _extra_ones(longer: Shape, shorter: Shape) -> list[int] | None:
    """The axes of extent 1 without which one shape is the other."""
    left, extra = list(shorter), []
    for axis, dim in enumerate(longer):
        if left and left[0] == dim:
            left.pop(0)
        elif dim == 1:
            extra.append(axis)
        else:
            return None
    return None if left else extra


@rule("fold.transpose-chain", "Transpose")
def transpose_chain(node: ir.Node, g: Builder) -> ir.Value:
    """Do two Transposes in one step, and remove one that moves nothing."""
    source, perm = operand(node, 0), permutation(node)
    if perm == sorted(perm):
        return source
    inner = producer(source, "Transpose")
    first = permutation(inner)
    both = [first[axis] for axis in perm]
    return operand(inner, 0) if both == sorted(both) else g.like(node, operand(inner, 0), perm=both)


@rule("fold.transposed-and-back", "Transpose")
def transposed_and_back(node: ir.Node, g: Builder) -> ir.Value:
    """Remove two Transposes that cancel, around operators on single elements."""
    between, value = [], operand(node, 0)
    while (step := made_by(value, *UNARY)) and is_private(value):
        between.append(step)
        value = operand(step, 0)
    first = producer(value, "Transpose")
    both = [permutation(first)[axis] for axis in permutation(node)]
    expect(both == sorted(both))
    value = operand(first, 0)
    for step in reversed(between):
        value = g.like(step, value)
    return value


@rule("fold.kept-axes", "Unsqueeze")
def kept_axes(node: ir.Node, g: Builder) -> ir.Value:
    """Let a reduction keep the axes that an Unsqueeze puts back."""
    reduction = producer(operand(node, 0), *REDUCTIONS, "ArgMax", "ArgMin")
    expect(is_private(reduction.outputs[0]) and not param(reduction, "keepdims"))
    restored = front_axes(param(node, "axes"), rank(node.outputs[0]))
    expect(sorted(restored) == reduced_axes(reduction))
    return g.like(reduction, *reduction.inputs, keepdims=1)


@rule("fold.transpose-of-merged-axes", "Reshape")
def transpose_of_merged_axes(node: ir.Node, g: Builder) -> ir.Value:
    """Transpose a tensor directly, where its axes were merged for that and then split again."""
    transpose = producer(operand(node, 0), "Transpose")
    merge = producer(operand(transpose, 0), *RESHAPES)
    expect(is_private(transpose.outputs[0]))
    source = operand(merge, 0)
    dims, groups, axis = shape(source), [], 0
    for merged in shape(merge.outputs[0]):
        ends = [end for end in range(axis, len(dims) + 1) if product(dims[axis:end]) == merged]
        expect(ends)
        groups.append(range(axis, ends[-1]))
        axis = ends[-1]
    perm = [axis for group in permutation(transpose) for axis in groups[group]]
    expect(len(perm) == len(dims) and tuple(dims[axis] for axis in perm) == shape(node.outputs[0]))
    return g.transpose(source, perm)


@rule("fold.reshaped-product", "Reshape")
def reshaped_product(node: ir.Node, g: Builder) -> ir.Value:
    """Multiply a tensor's last axis directly, where it was flattened to a matrix for that."""
    multiply = producer(operand(node, 0), *PRODUCTS)
    rows, weight, *bias = operands(multiply)
    source, result = operand(producer(rows, *RESHAPES), 0), shape(node.outputs[0])
    expect(is_private(multiply.outputs[0]) and len(shape(weight)) == 2)
    expect(not param(multiply, "transA") and not param(multiply, "transB"))
    expect(param(multiply, "alpha", 1) == param(multiply, "beta", 1) == 1)
    expect(all(len(shape(value)) < 2 for value in bias) and result[-1:] == shape(weight)[1:])
    expect(len(shape(rows)) == 2 < len(result))
    tokens = (*result[:-1], shape(weight)[0])
    expect(shape(source) == tokens or constant_target(shape(source), tokens))
    total = g.op("MatMul", g.reshape(source, tokens), weight)
    return g.op("Add", total, *bias) if bias else total


@rule("fold.cast-chain", "Cast")
def cast_chain(node: ir.Node, g: Builder) -> ir.Value:
    """Skip a Cast that loses nothing on the way to another."""
    source = operand(producer(operand(node, 0), "Cast"), 0)
    first, middle, last = (dtype(v).numpy() for v in (source, operand(node, 0), node.outputs[0]))
    expect(all(each.kind in "biuf" and each.isbuiltin == 1 for each in (first, middle, last)))
    same_kind = (first.kind == "f") == (middle.kind == "f")
    expect(first == np.bool_ or (same_kind and np.can_cast(first, middle)))
    return source if first == last else g.like(node, source)
