"""Keeps ONNX Runtime from a fusion of its own that costs time on the CPU."""

import onnx_ir as ir

from foldry.graph.facts import dtype, is_constant, operands, rank
from foldry.rewriting import Builder, Phase, expect, rule

_NORM_READERS = (["LayerNormalization"], ["ReduceMean", "Sub"])
"""What reads the operand of a layer normalization, as one operator and spelled out."""


@rule("fuse.residual-as-sum", on="Add", phase=Phase.LOWER)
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
