"""Operators that only move elements, in Reshape and Slice."""

from itertools import accumulate, pairwise

import onnx_ir as ir

from foldry.graph.facts import axis_of, operand, rank, shape
from foldry.rewriting import Builder


def reshape(node: ir.Node, g: Builder) -> ir.Value:
    return g.reshape(operand(node, 0), shape(node.outputs[0]))


def slices(node: ir.Node, g: Builder) -> list[ir.Value]:
    x = operand(node, 0)
    axis = axis_of(node, rank(x))
    bounds = accumulate((shape(part)[axis] for part in node.outputs), initial=0)
    return [g.op("Slice", x, starts=[a], ends=[b], axes=[axis]) for a, b in pairwise(bounds)]
