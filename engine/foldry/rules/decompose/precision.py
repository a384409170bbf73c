"""Sums and squares of 16-bit floats overflow, so they are computed in float32."""

import onnx_ir as ir

from foldry.graph.facts import dtype
from foldry.rewriting import Builder


def working_type(*values: ir.Value) -> ir.DataType:
    wide = any(dtype(value) == ir.DataType.DOUBLE for value in values)
    return ir.DataType.DOUBLE if wide else ir.DataType.FLOAT


def cast(g: Builder, value: ir.Value, to: ir.DataType) -> ir.Value:
    return value if dtype(value) == to else g.op("Cast", value, to=int(to))


def widened(g: Builder, value: ir.Value) -> ir.Value:
    return cast(g, value, working_type(value)) if dtype(value).is_floating_point() else value
