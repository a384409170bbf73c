"""PyTorch clears the NaN weights of all-masked rows in two slow passes over all of them."""

import onnx_ir as ir

from foldry.graph.facts import operand, product, rank, shape
from foldry.graph.parameters import Cut, normalized_axes
from foldry.rewriting import Builder, Phase, expect, producer, reader, rule
from foldry.rules.attention.pattern import nan_guard

_LEAST_WEIGHTS = 8192
"""For fewer, the guard costs less than a branch."""


@rule("attention.guard-on-demand", "IsNaN", phase=Phase.CHOOSE)
def guard_on_demand(test: ir.Node, g: Builder) -> dict[ir.Value, ir.Value]:
    """Look for NaN in one column of a Softmax, and clear its weights only if there is one."""
    weights = operand(test, 0)
    softmax, guard = producer(weights, "Softmax"), nan_guard(weights)
    expect(
        guard and softmax.graph is test.graph and normalized_axes(softmax)[-1] == rank(weights) - 1
    )
    choice = guard[-1]
    mix, size = reader(choice.outputs[0], "MatMul"), product(shape(weights))
    expect(mix.inputs[0] is choice.outputs[0] is not mix.inputs[1])
    expect(shape(choice.outputs[0]) == shape(weights))
    expect(not isinstance(size, int) or size >= _LEAST_WEIGHTS)
    # A GPU must finish all its work before the CPU can take a branch.
    g.choose("branch", untimed="branch" if g.options.device == "cpu" else None)

    def guarded() -> list[ir.Value]:
        cleared = g.like(choice, g.like(test, weights), *choice.inputs[1:])
        return [g.like(mix, cleared, mix.inputs[1])]

    # A row is divided by its sum, so all of it is NaN or none is.
    column = g.slice(weights, {rank(weights) - 1: Cut(0, 1, 1)})
    result = g.op(
        "If",
        g.op("IsNaN", g.op("ReduceSum", column, keepdims=0)),
        then_branch=g.body([], guarded),
        else_branch=g.body([], lambda: [g.like(mix, weights, mix.inputs[1])]),
    )
    return {mix.outputs[0]: result}
