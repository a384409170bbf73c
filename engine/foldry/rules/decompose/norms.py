"""Normalizations, in reductions and arithmetic."""

from typing import NamedTuple

import onnx_ir as ir

from foldry.graph.facts import dtype, facts, operand, operands, optional_operand, param, rank
from foldry.graph.parameters import normalized_axes, permutation
from foldry.graph.usage import is_read
from foldry.rewriting import Builder, made_by, require, rule
from foldry.rules.decompose.precision import cast, widened, working_type


class _Moments(NamedTuple):
    mean: ir.Value
    centered: ir.Value
    variance: ir.Value


@rule("decompose.batch-norm", "BatchNormalization", asked_by=lambda options: options.decompose)
def batch_norm(node: ir.Node, g: Builder) -> list[ir.Value]:
    """BatchNormalization -> a product and a sum; in training, with the batch's statistics."""
    dimensions, given = _input_rank(node), operands(node)
    order, is_spatial = list(range(dimensions)), param(node, "spatial", 1)
    if is_spatial and dimensions > 1 and (moved_there := made_by(given[0], "Transpose")):
        # Where the channels were before, so that the transposition meets the one that undoes it.
        order, given[0] = permutation(moved_there), operand(moved_there, 0)
    x, scale, bias, mean, variance = (cast(g, value, working_type(*given)) for value in given)
    others = sorted(order[:1] + order[2:]) if is_spatial else [0]
    after = dimensions - 1 - order[1] if is_spatial and dimensions > 1 else 0
    if len(node.outputs) == 1:
        factor = g.op("Div", scale, _deviation(g, node, variance))
        shift = g.op("Sub", bias, g.op("Mul", mean, factor))
        y = _per_channel(g, x, factor, shift, after)
        return [g.transpose(cast(g, y, dtype(given[0])), order)]
    require(
        not any(map(is_read, node.outputs[4:])),
        "the standard and ONNX Runtime disagree about the saved variance, which is read",
    )
    batch = _moments(g, x, others)
    batch_mean, batch_variance = (
        g.op("Squeeze", statistic, axes=others) for statistic in (batch.mean, batch.variance)
    )
    factor = g.op("Div", scale, _deviation(g, node, batch_variance))
    y = _per_channel(g, batch.centered, factor, bias, after)
    momentum = param(node, "momentum")
    moved = [
        g.op("Add", g.op("Mul", old, momentum), g.op("Mul", new, 1 - momentum))
        for old, new in ((mean, batch_mean), (variance, batch_variance))
    ]
    statistics = [cast(g, value, dtype(given[3])) for value in (*moved, batch_mean)]
    return [g.transpose(cast(g, y, dtype(given[0])), order), *statistics]


@rule(
    "decompose.layer-norm",
    "LayerNormalization",
    asked_by=lambda options: options.decompose and options.mode == "training",
)
def layer_norm(node: ir.Node, g: Builder) -> list[ir.Value]:
    """LayerNormalization -> (x - mean) / sqrt(variance + epsilon) * scale + bias."""
    _input_rank(node)
    x = operand(node, 0)
    moments = _moments(g, widened(g, x), normalized_axes(node))
    deviation = _deviation(g, node, moments.variance)
    y = g.op("Mul", g.op("Div", moments.centered, deviation), widened(g, operand(node, 1)))
    if (bias := optional_operand(node, 2)) is not None:
        y = g.op("Add", y, widened(g, bias))
    stash = ir.DataType(param(node, "stash_type"))
    statistics = [moments.mean, g.op("Div", 1, deviation)][: len(node.outputs) - 1]
    return [cast(g, y, dtype(x)), *(cast(g, value, stash) for value in statistics)]


def rms_norm(node: ir.Node, g: Builder) -> ir.Value:
    x, scale = widened(g, operand(node, 0)), operand(node, 1)
    square = g.op("ReduceMean", g.op("Mul", x, x), axes=normalized_axes(node))
    return g.op("Mul", cast(g, g.op("Div", x, _deviation(g, node, square)), dtype(scale)), scale)


def instance_norm(node: ir.Node, g: Builder) -> ir.Value:
    x, scale, bias = (widened(g, value) for value in operands(node))
    spatial = list(range(2, _input_rank(node)))
    moments = _moments(g, x, spatial)
    unit = g.op("Div", moments.centered, _deviation(g, node, moments.variance))
    return cast(g, _per_channel(g, unit, scale, bias, len(spatial)), dtype(operand(node, 0)))


def _input_rank(node: ir.Node) -> int:
    require(facts(operand(node, 0)).shape is not None, "the rank of its input is not known")
    return rank(operand(node, 0))


def _moments(g: Builder, x: ir.Value, axes: list[int]) -> _Moments:
    """In two passes: the mean of squares less the squared mean would cancel."""
    mean = g.op("ReduceMean", x, axes=axes)
    centered = g.op("Sub", x, mean)
    return _Moments(mean, centered, g.op("ReduceMean", g.op("Mul", centered, centered), axes=axes))


def _deviation(g: Builder, node: ir.Node, variance: ir.Value) -> ir.Value:
    return g.op("Sqrt", g.op("Add", variance, param(node, "epsilon")))


def _per_channel(g: Builder, x: ir.Value, scale: ir.Value, bias: ir.Value, after: int) -> ir.Value:
    """x * scale + bias, along the axis that has `after` axes behind it."""
    if after:
        scale, bias = (g.op("Reshape", value, [-1, *[1] * after]) for value in (scale, bias))
    return g.op("Add", g.op("Mul", x, scale), bias)
