"""An Einsum that is one product for each head, in the spelling that the other rules read."""

from string import digits

import onnx_ir as ir

from foldry.graph.facts import is_float, operands, param, rank, shape
from foldry.rewriting import Builder, Phase, expect, rule


@rule("attention.einsum-as-matmul", "Einsum", phase=Phase.PRUNE)
def einsum_as_matmul(node: ir.Node, g: Builder) -> ir.Value:
    """Write an Einsum that is a batched matrix product as MatMul and Transpose."""
    given, equation = operands(node), str(param(node, "equation")).replace(" ", "")
    expect(len(given) == 2 and "->" in equation and is_float(given[0]))
    terms = equation.replace("->", ",").split(",")
    left, right, result = map(_spelled_out, terms, [*given, node.outputs[0]])
    expect(all(len(set(term)) == len(term) for term in (left, right, result)))
    batch = [letter for letter in result if letter in left and letter in right]
    free = [letter for letter in result if letter not in batch]
    summed = sorted(set(left + right) - set(result))
    expect(batch and len(free) == 2 and len(summed) == 1)
    if free[0] not in left:
        left, right, given = right, left, given[::-1]
    wanted = [*batch, free[0], *summed], [*batch, *summed, free[1]]
    expect((sorted(left), sorted(right)) == tuple(map(sorted, wanted)))
    first, second = (
        g.transpose(value, [term.index(letter) for letter in order])
        for value, term, order in zip(given, (left, right), wanted, strict=True)
    )
    # Einsum would broadcast the summed axis.
    expect(shape(first)[-1] == shape(second)[-2])
    product = g.op("MatMul", first, second)
    return g.transpose(product, [[*batch, *free].index(letter) for letter in result])


def _spelled_out(term: str, value: ir.Value) -> str:
    """With a digit for each axis of an ellipsis, counted from the back."""
    return term.replace("...", digits[: rank(value) - len(term.replace("...", ""))][::-1])
