"""A normalization over the channels of a convolution, spelled out between two Transposes.

The runtime cancels the Transposes first, and then no longer recognizes what its own LayerNorm
kernel could do in one pass. It does not move them across a Reshape.
"""

import onnx_ir as ir

from foldry.graph.facts import facts, operand, operands, param, rank, shape, static
from foldry.graph.operators import ELEMENTWISE, kind
from foldry.graph.parameters import reduced_axes
from foldry.rewriting import Builder, expect, made_by, producer, require_replaceable, rule

_MOST_STEPS = 12


@rule("conv.norm-on-rows", "Transpose")
def norm_on_rows(back: ir.Node, g: Builder) -> ir.Value:
    """Transpose(norm(Transpose(Conv))) -> the same, with the norm on a matrix of positions."""
    last = producer(operand(back, 0), *ELEMENTWISE)
    steps: dict[ir.Node, None] = {}
    sources = _collect(last, steps, _MOST_STEPS)
    expect(len(sources) == 1 and any(step.op_type == "ReduceMean" for step in steps))
    [x] = sources
    forth, dims = producer(x, "Transpose"), shape(x)
    lifted = made_by(operand(forth, 0), "Squeeze")
    expect(made_by(operand(lifted or forth, 0), "Conv"))
    expect(static(dims[-1]) and shape(last.outputs[0]) == dims)
    require_replaceable(back, [operand(forth, 0)])
    g.choose("rows")

    rows = {x: g.op("Reshape", g.like(forth, operand(forth, 0)), [-1, dims[-1]])}
    for step in steps:
        if step.op_type == "ReduceMean":
            result = g.op("ReduceMean", rows[operand(step, 0)], axes=[-1])
        else:
            result = g.like(step, *(v and rows.get(v, v) for v in step.inputs))
        rows[step.outputs[0]] = result
    return g.like(back, g.reshape(result, dims))


def _collect(node: ir.Node, steps: dict[ir.Node, None], depth: int) -> set[ir.Value]:
    """Add the steps up to this one, in order, and return the transposed values that they read."""
    expect(depth and len(steps) < _MOST_STEPS)
    if kind(node) == "ReduceMean":
        x = operand(node, 0)
        expect(
            not facts(x).fixed and reduced_axes(node) == [rank(x) - 1] and param(node, "keepdims")
        )
    sources = set()
    for value in operands(node):
        if facts(value).fixed:
            expect(rank(value) <= 1)
        elif made_by(value, "Transpose"):
            sources.add(value)
        elif (maker := producer(value, "ReduceMean", *ELEMENTWISE)) not in steps:
            sources |= _collect(maker, steps, depth - 1)
    steps[node] = None
    return sources
