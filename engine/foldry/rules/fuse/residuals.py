"""Keeps ONNX Runtime from a fusion of its own that costs time on the CPU."""

import onnx_ir as ir

from foldry.graph.facts import dtype, is_constant, operand, operands, optional_operand, param, rank
from foldry.rewriting import Builder, Phase, expect, rule

_NORM_READERS = (["LayerNormalization"], ["ReduceMean", "Sub"])
"""What reads the operand of a layer normalization, as one operator and spelled out."""
_SKIP_NORM_EPSILON = 1e-12


@rule("fuse.residual-as-sum", "Add", phase=Phase.CHOOSE)
def residual_as_sum(add: ir.Node, g: Builder) -> ir.Value:
    """LayerNormalization(a + b) -> LayerNormalization(Sum(a, b)).

    On loading, the runtime turns the former into SkipLayerNormalization, whose CPU kernel takes
    several times as long as the two operators that it replaces.
    """
    total = add.outputs[0]
    expect(sorted(reader.op_type for reader in total.consumers()) in _NORM_READERS)
    expect(g.options.device == "cpu" and g.workspace.target.allows("Sum"))
    # Sum broadcasts from opset 8.
    expect(g.opset >= 8 and dtype(total) == ir.DataType.FLOAT)
    expect(all(rank(term) >= 2 and not is_constant(term) for term in operands(add)))
    return g.op("Sum", *add.inputs)


@rule("fuse.split-skip-norm", "com.microsoft.SkipLayerNormalization")
def split_skip_norm(node: ir.Node, g: Builder) -> list[ir.Value | None]:
    """SkipLayerNormalization(a, b) -> LayerNormalization(Sum(a, b)), which is faster on the CPU."""
    x, skip, scale = (operand(node, position) for position in range(3))
    shift, bias = optional_operand(node, 3), optional_operand(node, 4)
    expect(g.options.device == "cpu" and dtype(scale) == ir.DataType.FLOAT)
    total = g.op("Sum", x if bias is None else g.op("Add", x, bias), skip)
    epsilon = param(node, "epsilon", _SKIP_NORM_EPSILON)
    return [g.op("LayerNormalization", total, scale, shift, epsilon=epsilon), None, None, total]
