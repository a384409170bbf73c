"""Products that cost less in another order."""

import onnx_ir as ir

from foldry.algebra import Int, at_most, minimum
from foldry.graph.facts import (
    PRECISE_TYPES,
    dtype,
    facts,
    operand,
    operands,
    param,
    product,
    rank,
    shape,
)
from foldry.graph.parameters import reduced_axes
from foldry.graph.usage import is_read_once
from foldry.rewriting import (
    Builder,
    NoMatch,
    expect,
    is_dequantized,
    is_private,
    made_by,
    rule,
    sizes,
)
from foldry.rules.product.matrices import Linear


@rule("product.reorder-chain", "MatMul")
def reorder_chain(node: ir.Node, g: Builder) -> ir.Value:
    """(A @ B) @ C <-> A @ (B @ C), where that takes at most half the multiplications."""
    for position, value in enumerate(operands(node)):
        inner = made_by(value, "MatMul")
        if inner is None or not (is_private(value) and is_read_once(value)):
            continue
        given = operands(node)
        a, b, c = factors = [*given[:position], *operands(inner), *given[position + 1 :]]
        expect(dtype(value) in PRECISE_TYPES and not is_dequantized(*factors))
        expect(min(map(rank, factors)) >= 2)
        # Two constants in a row are for `product.merge-chain`, which minds the file's size.
        expect(not (facts(b).fixed and (facts(a).fixed or facts(c).fixed)))
        costs = _costs(a, b, c, node.outputs[0])
        if costs[position] != 0 and at_most(2 * costs[1 - position], costs[position]):
            if position == 0:
                return g.op("MatMul", a, g.op("MatMul", b, c))
            return g.op("MatMul", g.op("MatMul", a, b), c)
    raise NoMatch


def _costs(a: ir.Value, b: ir.Value, c: ir.Value, result: ir.Value) -> tuple[Int, Int]:
    """The multiplications from the left, and from the right."""
    batch = product(shape(result)[:-2])
    (m, k), (n, p) = shape(a)[-2:], shape(c)[-2:]

    def repeats(*pair: ir.Value) -> Int:
        stacks = {product(shape(factor)[:-2]) for factor in pair}
        expect(stacks <= {1, batch})
        return 1 if stacks == {1} else batch

    return (
        repeats(a, b) * m * k * n + batch * m * n * p,
        repeats(b, c) * k * n * p + batch * m * k * p,
    )


@rule("product.mean-before-product", "ReduceMean")
def mean_before_product(mean: ir.Node, g: Builder) -> ir.Value:
    """mean(x @ W + b) -> mean(x) @ W + b, for a mean over rows, as in mean pooling."""
    source = operand(mean, 0)
    linear, axes = Linear.computing(source), reduced_axes(mean)
    expect(axes and rank(source) - 1 not in axes and any(shape(source)[a] != 1 for a in axes))
    node, bias = linear.layer.node, linear.layer.bias
    rows = product([shape(source)[axis] for axis in axes])
    if bias is not None and not at_most(1, rows):
        # The runtime's mean of no rows is 0, not the bias.
        any_rows = sizes.scalar(g, minimum(rows, 1))
        bias = g.op("Mul", bias, g.op("Cast", any_rows, to=int(dtype(source))))
    inputs = [g.op("ReduceMean", linear.x, axes=axes), linear.layer.weights]
    if bias is None:
        result = g.like(node, *inputs)
    elif node.op_type == "Gemm":
        result = g.like(node, *inputs, bias)
    else:
        result = g.op("Add", g.like(node, *inputs), bias)
    return result if param(mean, "keepdims") else g.op("Squeeze", result, axes=axes)
