"""Linear layers in a row or side by side, multiplied out into one."""

from itertools import permutations
from typing import NamedTuple

import onnx_ir as ir

from foldry.graph.facts import operand, operands, optional_operand, param
from foldry.graph.operators import PRODUCTS
from foldry.rewriting import Builder, expect, first_match, rule
from foldry.rules.product.matrices import Linear
from foldry.weights import Array


class _Branch(NamedTuple):
    """A layer, or two in a row."""

    first: Linear
    second: Linear | None = None

    def parameters(self) -> tuple[Array, Array]:
        matrix, bias = self.first.matrix(), self.first.bias()
        if self.second is None:
            return matrix, bias
        onward = self.second.matrix()
        return matrix @ onward, bias @ onward + self.second.bias()


@rule("product.merge-chain", PRODUCTS)
def merge_chain(node: ir.Node, g: Builder) -> ir.Value:
    """(x @ A) @ B -> x @ (A @ B), for constants whose product is smaller than the two."""
    second = Linear.of(node, optional_operand(node, 2))
    first = Linear.computing(second.x)
    expect(first.layer.inputs * second.layer.outputs < first.cost + second.cost)
    return first.with_parameters(g, *_Branch(first, second).parameters())


@rule("product.merge-branches", ("Add", "Gemm"))
def merge_branches(node: ir.Node, g: Builder) -> ir.Value:
    """x @ W + (x @ A) @ B -> x @ (W + A @ B), as for a LoRA adapter; and x @ W + x @ V."""
    if node.op_type == "Add":
        terms = [Linear.computing(value) for value in operands(node)]
    else:
        expect(param(node, "beta") == 1)
        terms = [Linear.computing(operand(node, 2)), Linear.of(node, None)]
    main, side = first_match(_branches, permutations(terms))
    matrix, bias = side.parameters()
    return main.with_parameters(g, main.matrix() + matrix, main.bias() + bias)


def _branches(main: Linear, last: Linear) -> tuple[Linear, _Branch]:
    side = _Branch(last) if last.x is main.x else _Branch(Linear.computing(last.x), last)
    expect(side.first.x is main.x and last.layer.outputs == main.layer.outputs)
    return main, side
