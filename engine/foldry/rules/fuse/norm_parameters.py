"""Scales, biases and casts, moved into a layer or RMS normalization."""

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import (
    constant,
    dtype,
    is_constant,
    operand,
    operands,
    optional_operand,
    param,
    rank,
    scalar,
    shape,
)
from foldry.graph.operators import LAYER_NORMS
from foldry.graph.parameters import normalized_axes
from foldry.graph.usage import is_read
from foldry.rewriting import (
    Builder,
    NoMatch,
    either_order,
    expect,
    made_by,
    producer,
    require_private,
    rule,
)


@rule("fuse.parameters-into-norm", ("Mul", "Add"))
def parameters_into_norm(node: ir.Node, g: Builder) -> ir.Value:
    """Norm(x) * scale + bias -> Norm(x, scale, bias), for one that has neither yet."""
    for value, parameter in either_order(node):
        if (norm := made_by(value, *LAYER_NORMS)) is None or optional_operand(norm, 2) is not None:
            continue
        x, scale = operand(norm, 0), operand(norm, 1)
        dims = shape(x)[normalized_axes(norm)[0] :]
        expect(shape(parameter) == (1,) * (rank(parameter) - len(dims)) + dims)
        expect(rank(parameter) <= rank(x) and dtype(parameter) == dtype(x))
        expect(
            scalar(scale) == 1 if node.op_type == "Mul" else norm.op_type == "LayerNormalization"
        )
        _require_absorbable(norm, value)
        kept = [x] if node.op_type == "Mul" else [x, scale]
        return g.like(norm, *kept, g.reshape(parameter, dims))
    raise NoMatch


@rule("fuse.casts-into-norm", "Cast")
def casts_into_norm(cast: ir.Node, g: Builder) -> ir.Value:
    """Half(Norm(Float(x))) -> Norm(x), which computes in single precision by itself."""
    norm = producer(operand(cast, 0), *LAYER_NORMS)
    expect(dtype(cast.outputs[0]) == ir.DataType.FLOAT16)
    expect(dtype(operand(norm, 0)) == param(norm, "stash_type") == ir.DataType.FLOAT)
    halves = [_half(g, value) for value in operands(norm)]
    _require_absorbable(norm, operand(cast, 0))
    return g.like(norm, *halves)


def _half(g: Builder, value: ir.Value) -> ir.Value:
    """The float16 value of which this is an exact copy."""
    if is_constant(value):
        with np.errstate(over="ignore"):
            narrow = constant(value).astype(np.float16)
        expect(np.array_equal(narrow, constant(value)))
        return g.constant(narrow)
    source = operand(producer(value, "Cast"), 0)
    expect(dtype(source) == ir.DataType.FLOAT16)
    return source


def _require_absorbable(norm: ir.Node, value: ir.Value) -> None:
    expect(value is norm.outputs[0] and not any(map(is_read, norm.outputs[1:])))
    require_private(norm)
