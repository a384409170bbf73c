"""Arithmetic on the sizes of tensors, dynamic ones included."""

from typing import Any

import numpy as np
import onnx_ir as ir

from foldry.algebra import variables
from foldry.graph.facts import dtype, elements, facts, is_literal, operand, operands, param, shape
from foldry.graph.usage import uses
from foldry.rewriting import Builder, expect, rule, sizes

_MOST_NODES = 64
_WORTH_FREEING_A_TENSOR = 3
"""Nodes to spend on not reading a tensor's shape, which would keep later rules from changing it."""


def _computes_sizes(node: ir.Node) -> bool:
    known = facts(node.outputs[0])
    return known.elements is not None and not known.fixed and len(node.outputs) == 1


@rule("fold.known-size", when=_computes_sizes)
def known_size(node: ir.Node, g: Builder) -> ir.Value:
    """Replace arithmetic on sizes with its result, where that is the same for all inputs."""
    result = node.outputs[0]
    expect(all(isinstance(element, int) for element in elements(result).flat))
    return g.constant(np.array(elements(result), dtype(result).numpy()))


@rule("fold.reshape-target", "Reshape")
def reshape_target(node: ir.Node, g: Builder) -> ir.Value:
    """Give a Reshape a constant target, in which 0 and -1 stand for the dynamic dimensions."""
    source, computed = operands(node)
    expect(not is_literal(computed))
    target: list[Any] | None = sizes.constant_target(facts(source).shape, shape(node.outputs[0]))
    if target is None:
        before = shape(source)
        target = [
            dim if isinstance(dim, int) else 0 if before[axis : axis + 1] == (dim,) else None
            for axis, dim in enumerate(elements(computed).tolist())
        ]
        expect(None not in target and not (param(node, "allowzero") and 0 in elements(computed)))
    return g.op("Reshape", source, target)


@rule("fold.shape-arithmetic", when=_computes_sizes, local=False)
def shape_arithmetic(node: ir.Node, g: Builder) -> ir.Value:
    """Compute a dynamic size in the fewest steps, from where its dimensions first appear."""
    result = node.outputs[0]
    expect(dtype(result) == ir.DataType.INT64 and elements(result).ndim < 2 and _is_final(result))
    dims = elements(result).ravel().tolist()
    expect(None not in dims)
    steps = _steps(node)
    expect(node.meta.get("no_shorter_than") != len(steps))
    node.meta["no_shorter_than"] = len(steps)

    rebuilt = sizes.vector(g, dims) if elements(result).ndim else sizes.scalar(g, dims[0])
    origins = {g.workspace.inference.origins[v][0] for dim in dims for v in variables(dim)}
    read = {operand(step, 0) for step in steps if step.op_type in ("Shape", "Size")}
    frees_a_tensor = any(value.producer() for value in read - origins)
    expect(len(g.nodes) < len(steps) + _WORTH_FREEING_A_TENSOR * frees_a_tensor)
    return rebuilt


def _is_final(value: ir.Value) -> bool:
    """Whether anything but more arithmetic on known sizes reads it."""
    results = (facts(use.node.outputs[0]) for use in uses(value))
    return value.is_graph_output() or any(
        k.dtype and (k.elements is None or k.dtype != ir.DataType.INT64 or None in k.elements.flat)
        for k in results
    )


def _steps(last: ir.Node) -> list[ir.Node]:
    steps = [last]
    for step in steps:
        if step.op_type not in ("Shape", "Size") and len(steps) < _MOST_NODES:
            makers = dict.fromkeys(value.producer() for value in operands(step))
            steps += [maker for maker in makers if maker is not None and maker not in steps]
    # An Identity names an output. Counted, it would be traded for a duplicate, and back again.
    return [step for step in steps if step.op_type != "Identity"]
