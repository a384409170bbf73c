"""Matrix products and convolutions, with the transposes before them and the addend after them."""

import onnx_ir as ir

from foldry.graph.facts import (
    attribute_values,
    fits_within,
    is_float,
    operand,
    optional_operand,
    param,
    rank,
    shape,
)
from foldry.graph.operators import PRODUCTS
from foldry.graph.parameters import permutation
from foldry.rewriting import (
    Builder,
    NoMatch,
    either_order,
    expect,
    is_dequantized,
    is_private,
    made_by,
    require,
    require_private,
    rule,
)


@rule("fuse.bias-into-gemm", "Add")
def bias_into_gemm(add: ir.Node, g: Builder) -> ir.Value:
    """MatMul(a, b) + c -> Gemm(a, b, c), for matrices."""
    found = [
        (node, addend)
        for value, addend in either_order(add)
        if (node := made_by(value, *PRODUCTS)) and optional_operand(node, 2) is None
    ]
    expect(found)
    node, addend = max(found, key=lambda pair: is_private(pair[0].outputs[0]))
    _expect_matrices(node)
    expect(addend is not node.outputs[0])
    require_private(node)
    require(fits_within(addend, node.outputs[0]), "the addend may be larger than the product")
    return _gemm(g, node, operand(node, 0), operand(node, 1), addend, beta=None)


@rule("fuse.bias-into-conv", "Add")
def bias_into_conv(add: ir.Node, g: Builder) -> ir.Value:
    """Conv(x, w) + b -> Conv(x, w, b), for one b by channel; neither need be a constant."""
    for value, bias in either_order(add):
        conv = made_by(value, "Conv", "ConvTranspose")
        if conv is None or optional_operand(conv, 2) is not None or is_dequantized(*conv.inputs):
            continue
        by_channel = (1, shape(value)[1]) + (1,) * (rank(value) - 2)
        if shape(bias) in (by_channel, by_channel[1:]):
            require_private(conv)
            return g.like(conv, *conv.inputs[:2], g.reshape(bias, by_channel[1:2]))
    raise NoMatch


@rule("fuse.transpose-into-gemm", PRODUCTS)
def transpose_into_gemm(node: ir.Node, g: Builder) -> ir.Value:
    """A product of transposed matrices -> Gemm with transA or transB."""
    inputs, flags = list(node.inputs), {}
    for position, flag in enumerate(("transA", "transB")):
        transpose = made_by(inputs[position], "Transpose")
        if transpose is not None and permutation(transpose) == [1, 0]:
            inputs[position] = operand(transpose, 0)
            flags[flag] = int(not param(node, flag))
    expect(flags and (node.op_type == "Gemm" or g.opset >= 11))
    _expect_matrices(node)
    return _gemm(g, node, *inputs, **flags)


def _expect_matrices(node: ir.Node) -> None:
    factors = [operand(node, 0), operand(node, 1)]
    expect(is_float(factors[1]))
    if node.op_type == "MatMul":
        expect(all(rank(factor) == 2 for factor in factors))
    expect(not is_dequantized(*factors))


def _gemm(g: Builder, node: ir.Node, *inputs: ir.Value | None, **changes: int | None) -> ir.Value:
    return g.op("Gemm", *inputs, **attribute_values(node) | changes)
