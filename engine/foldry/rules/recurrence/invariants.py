"""TensorFlow's loops capture nothing: they carry their weights and inputs as variables."""

import onnx_ir as ir

from foldry.graph.facts import operand, param
from foldry.rewriting import Builder, expect, made_by, rule


@rule("recurrence.unchanged-variables", "Loop")
def unchanged_variables(node: ir.Node, g: Builder) -> list[ir.Value]:
    """A variable that a Loop carries without changing it is read from outside instead."""
    body: ir.Graph = param(node, "body")
    variables = range(len(node.inputs) - 2)
    unchanged = [i for i in variables if _passes_on(body.inputs[2 + i], body.outputs[1 + i])]
    expect(0 < len(unchanged) < len(variables))
    # A body cannot give out a value of the enclosing graph as it is.
    remaining = {value for i, value in enumerate(body.outputs) if i - 1 not in unchanged}
    expect(remaining.isdisjoint(body.inputs[2 + i] for i in unchanged))
    body, inputs = body.clone(allow_outer_scope_values=True), list(node.inputs)
    for i in reversed(unchanged):
        inputs.pop(2 + i)
        body.outputs.pop(1 + i)
        body.inputs.pop(2 + i).replace_all_uses_with(operand(node, 2 + i))
    count = len(node.outputs) - len(unchanged)
    loop = g.add(ir.Node("", "Loop", inputs, [ir.AttrGraph("body", body)], num_outputs=count))
    results = iter(loop.outputs)
    return [
        operand(node, 2 + i) if i in unchanged else next(results) for i in range(len(node.outputs))
    ]


def _passes_on(variable: ir.Value, updated: ir.Value) -> bool:
    copy = made_by(updated, "Identity")
    return variable is (updated if copy is None else copy.inputs[0])
