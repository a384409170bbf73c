"""Builds a node again for operands that have other extents along some axes."""

from collections.abc import Mapping, Sequence

import onnx_ir as ir

from foldry.algebra import Int
from foldry.graph.facts import operand, param, shape
from foldry.rewriting.builder import Builder


def resized(
    g: Builder, node: ir.Node, operands: Sequence[ir.Value | None], extents: Mapping[int, Int]
) -> Sequence[ir.Value]:
    """The node's results, which have `extents` on these axes and are otherwise as they were."""
    squeezes_all = node.op_type == "Squeeze" and param(node, "axes") is None
    if node.op_type not in ("Reshape", "Expand") and not squeezes_all:
        g.like(node, *operands)
        return g.nodes[-1].outputs
    source = operands[0] or operand(node, 0)
    dims = [extents.get(axis, dim) for axis, dim in enumerate(shape(node.outputs[0]))]
    if node.op_type != "Expand":
        return [g.reshape(source, dims)]
    own = [*[1] * len(dims), *shape(source)][-len(dims) :]
    return [g.op("Expand", source, [1 if a == b else b for a, b in zip(own, dims, strict=True)])]
