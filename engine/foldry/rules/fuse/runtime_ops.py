"""ONNX Runtime's own fused operators, written last and only for `--target onnxruntime`."""

import math

import onnx_ir as ir

from foldry.graph.facts import (
    attribute_values,
    dtype,
    is_constant,
    number,
    operand,
    param,
    rank,
    shape,
)
from foldry.graph.operators import kind
from foldry.graph.parameters import permutation
from foldry.rewriting import (
    Builder,
    NoMatch,
    Phase,
    either_order,
    expect,
    is_dequantized,
    is_private,
    made_by,
    producer,
    require_private,
    require_replaceable,
    rule,
)
from foldry.rules.fuse.clipping import clamp
from foldry.rules.fuse.formulas import Factor, product

_ACTIVATIONS = {
    "Relu": (),
    "Sigmoid": (),
    "Tanh": (),
    "LeakyRelu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
}
"""The epilogues that FusedConv and FusedGemm both have, with their parameters."""


def expect_runtime_target(node: ir.Node, g: Builder) -> None:
    """The runtime's own operators have kernels for float32 alone."""
    expect(g.options.target == "onnxruntime" and g.options.allow_ops is None)
    expect(dtype(node.outputs[0]) == ir.DataType.FLOAT)


@rule("fuse.conv-activation", (*_ACTIVATIONS, "Clip"), phase=Phase.LOWER)
def conv_activation(node: ir.Node, g: Builder) -> ir.Value:
    """activation(Conv(x)) -> FusedConv(x)."""
    conv = _before_activation(node, g, "Conv")
    if node.op_type == "Clip":
        given = [float(bound) for bound in clamp(node)[1:]]
    else:
        given = [param(node, name) for name in _ACTIVATIONS[node.op_type]]
    return _fused(g, conv, activation=node.op_type, activation_params=given or None)


@rule("fuse.gemm-activation", _ACTIVATIONS, phase=Phase.LOWER)
def gemm_activation(node: ir.Node, g: Builder) -> ir.Value:
    """activation(Gemm(a, b, c)) -> FusedGemm(a, b, c)."""
    gemm = _before_activation(node, g, "Gemm")
    given = {f"activation_{name}": param(node, name) for name in _ACTIVATIONS[node.op_type]}
    return _fused(g, gemm, activation=node.op_type, **given)


def _before_activation(node: ir.Node, g: Builder, op_type: str) -> ir.Node:
    expect_runtime_target(node, g)
    layer = producer(operand(node, 0), op_type)
    expect(not is_dequantized(*layer.inputs))
    require_private(layer)
    return layer


def _fused(g: Builder, layer: ir.Node, **epilogue: object) -> ir.Value:
    kept = attribute_values(layer)
    return g.op(f"com.microsoft.Fused{layer.op_type}", *layer.inputs, **kept, **epilogue)


@rule(
    "fuse.bias-gelu",
    ("Gelu", "com.microsoft.Gelu", "com.microsoft.FastGelu"),
    phase=Phase.LOWER,
)
def bias_gelu(node: ir.Node, g: Builder) -> ir.Value:
    """Gelu(x + bias) -> BiasGelu(x, bias), or FastGelu(x, bias) for the approximation."""
    expect_runtime_target(node, g)
    add = producer(operand(node, 0), "Add")
    expect(len(node.inputs) == 1 and is_private(add.outputs[0]))
    fast = kind(node) == "com.microsoft.FastGelu" or param(node, "approximate") == "tanh"
    for x, bias in either_order(add):
        if rank(bias) == 1 and shape(bias) == shape(x)[-1:]:
            return g.op(f"com.microsoft.{'FastGelu' if fast else 'BiasGelu'}", x, bias)
    raise NoMatch


@rule("fuse.quick-gelu", "Mul", phase=Phase.LOWER)
def quick_gelu(node: ir.Node, g: Builder) -> ir.Value:
    """x * sigmoid(alpha * x) -> QuickGelu(x), which is SiLU for an alpha of 1."""
    expect_runtime_target(node, g)
    for x, gate in either_order(node):
        if (sigmoid := made_by(gate, "Sigmoid")) is None:
            continue
        alpha = 1.0
        if operand(sigmoid, 0) is not x:
            scaled = product(operand(sigmoid, 0))
            expect(scaled.factors == [Factor(x, 1)] and rank(gate) == rank(x))
            alpha = scaled.coefficient
        require_replaceable(node, [x])
        return g.op("com.microsoft.QuickGelu", x, alpha=alpha)
    raise NoMatch


@rule("fuse.matmul-transpose-and-scale", "MatMul", phase=Phase.LOWER)
def matmul_transpose_and_scale(node: ir.Node, g: Builder) -> ir.Value:
    """MatMul of operands that are scaled, or transposed in their last axes -> FusedMatMul."""
    expect_runtime_target(node, g)
    expect(not any(map(is_constant, node.inputs)))
    (a, a_scale, a_flag), (b, b_scale, b_flag) = (_bare(operand(node, i)) for i in (0, 1))
    expect((a, b) != tuple(node.inputs) and min(rank(a), rank(b)) >= 2)
    expect(not is_dequantized(a, b))
    return g.op(
        "com.microsoft.FusedMatMul", a, b, alpha=a_scale * b_scale, transA=a_flag, transB=b_flag
    )


def _bare(value: ir.Value) -> tuple[ir.Value, float, int]:
    """What an operand is made of, by which factor, and whether transposed."""
    scale, transposed = 1.0, 0
    while is_private(value) and (node := made_by(value, "Mul", "Div", "Transpose")):
        source = operand(node, 0)
        if node.op_type == "Transpose":
            *batch, rows, columns = range(max(rank(value), 2))
            if permutation(node) != [*batch, columns, rows]:
                break
            transposed ^= 1
        else:
            factor = number(operand(node, 1))
            if not factor or not math.isfinite(factor) or rank(source) != rank(value):
                break
            scale *= factor if node.op_type == "Mul" else 1 / factor
        value = source
    return value, scale, transposed
