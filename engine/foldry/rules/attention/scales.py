"""The factors that exporters spread over the queries, the keys and the scores."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from math import prod
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import PRECISE_TYPES, NotKnown, dtype, number, operand, operands, rank
from foldry.graph.usage import is_read_once
from foldry.rewriting import Builder, NoMatch, expect, is_private, made_by, rule
from foldry.rules.attention.columns import LAYOUTS
from foldry.rules.attention.pattern import attention_at
from foldry.rules.attention.projection import Projection, projection_into
from foldry.rules.layers import stored_like

_TAME = 2.0**20
"""A factor up to this, or down to its inverse, can change places without leaving the range."""


class Scaling(NamedTuple):
    source: ir.Value
    result: ir.Value
    factor: float


@rule("attention.gather-scales", "Softmax")
def gather_scales(softmax: ir.Node, g: Builder) -> dict[ir.Value, ir.Value]:
    """Apply the scales of the scores, the keys and the queries once, to the queries."""
    attention = attention_at(softmax)
    expect(dtype(attention.queries) in PRECISE_TYPES)
    steps = (_scaling(step.node.outputs[0]) for step in attention.adjustments)
    on_scores = [scaling for scaling in takewhile(bool, steps) if scaling]
    on_keys, on_queries = list(_scalings(attention.keys)), list(_scalings(attention.queries))
    expect(attention.queries is not attention.keys)
    expect(on_scores or on_keys or any(s.result is not attention.queries for s in on_queries))
    factor = prod(scaling.factor for scaling in (*on_scores, *on_keys, *on_queries))
    expect(1 / _TAME <= abs(factor) <= _TAME)
    queries, keys = (_unscaled(g, value) for value in (attention.queries, attention.keys))
    scores = on_scores[-1].result if on_scores else attention.product.outputs[0]
    return {scores: g.op("MatMul", g.op("Mul", queries, factor), keys)}


@rule("attention.scale-into-weights", "Softmax")
def scale_into_weights(softmax: ir.Node, g: Builder) -> dict[ir.Value, ir.Value]:
    """Move the scale of the queries into their projection."""
    if (scaling := _scaling(attention_at(softmax).queries)) is None:
        raise NoMatch
    projection = projection_into(scaling.source)
    expect(is_read_once(projection.layer.weights))
    g.altered += [projection.result, *projection.path]
    return {
        scaling.result: scaling.source,
        projection.result: _scaled(g, projection, scaling.factor),
    }


def _scaled(g: Builder, projection: Projection, factor: float) -> ir.Value:
    layer = projection.layer
    scale = np.ones(layer.outputs)
    scale[projection.columns] = factor
    bias = layer.bias and stored_like(g, layer.bias_row() * scale, layer.weights)
    return layer.rebuilt(g, layer.scaled_weights(g, scale, of_outputs=True), bias)


def _scaling(value: ir.Value) -> Scaling | None:
    if (node := made_by(value, "Mul", "Div")) is None:
        return None
    left, right = operands(node)
    for source, other in [(left, right), (right, left)][: 1 + (node.op_type == "Mul")]:
        with suppress(NotKnown):
            given = number(other)
            if given and 1 / _TAME <= abs(given) <= _TAME and rank(source) == rank(value):
                return Scaling(source, value, given if node.op_type == "Mul" else 1 / given)
    return None


def _scalings(value: ir.Value) -> Iterator[Scaling]:
    """Those among the layout changes that lead to the value, and to nothing else."""
    while is_private(value):
        if scaling := _scaling(value):
            yield scaling
            value = scaling.source
        elif node := made_by(value, *LAYOUTS):
            value = operand(node, 0)
        else:
            return


def _unscaled(g: Builder, value: ir.Value) -> ir.Value:
    if not any(_scalings(value)):
        return value
    if scaling := _scaling(value):
        return _unscaled(g, scaling.source)
    node = value.producer()
    assert node is not None
    return g.like(node, _unscaled(g, operand(node, 0)), *node.inputs[1:])
