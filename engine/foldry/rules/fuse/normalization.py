"""Layer and RMS normalization, spelled out.

The core becomes an operator with a scale of ones; further rules move scale, bias and casts into it.
"""

from collections.abc import Iterator
from itertools import permutations

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import dtype, is_float, operand, operands, shape, static
from foldry.rewriting import (
    Builder,
    NoMatch,
    expect,
    first_match,
    is_private,
    made_by,
    producer,
    require,
    require_replaceable,
    rule,
)
from foldry.rules.fuse import moments
from foldry.rules.fuse.formulas import (
    Factor,
    Product,
    Term,
    are_trailing,
    product,
    terms,
    whole_product,
)
from foldry.rules.fuse.moments import Spread

_LAYER, _RMS = "LayerNormalization", "RMSNormalization"


@rule("fuse.layer-norm", ("Mul", "Div"))
def layer_norm(node: ir.Node, g: Builder) -> ir.Value:
    """(x - mean(x)) / sqrt(variance(x) + epsilon) -> LayerNormalization(x)."""
    return _build(g, _LAYER, node, *first_match(_standardized, _quotients(node)))


def _standardized(value: ir.Value, root: ir.Value, rest: Product) -> tuple[Spread, Product]:
    spread = moments.variance(root)
    expect(moments.centered(value) == (spread.x, spread.axes))
    return spread, rest


@rule("fuse.layer-norm-distributed", ("Add", "Sub"))
def distributed_layer_norm(node: ir.Node, g: Builder) -> ir.Value:
    """x * k + (bias - mean(x) * k), with k = scale / sqrt(variance(x) + epsilon), as Keras writes
    it -> LayerNormalization(x)."""
    summands = terms(node.outputs[0])
    expect(len(summands) <= 3 and is_float(node.outputs[0]))
    spread, rest, bias = first_match(_distributed, permutations(summands))
    result = _build(g, _LAYER, node, spread, rest, *bias)
    return g.op("Add", result, *bias) if bias else result


def _distributed(scaled: Term, offset: Term, *bias: Term) -> tuple[Spread, Product, list[ir.Value]]:
    expect(made_by(scaled.value, "Mul") and made_by(offset.value, "Mul", "Neg"))
    left, right = product(scaled.value), product(offset.value)
    expect(scaled.sign * left.coefficient == 1 == -offset.sign * right.coefficient)
    expect(all(term.sign == 1 for term in bias))
    shared = [factor for factor in left.factors if factor in right.factors and factor.power == 1]
    expect(len(shared) == 1 and len(left.factors) == len(right.factors) == 2)
    [x], [average] = left.without(*shared).factors, right.without(*shared).factors
    gain = product(shared[0].value)
    roots = gain.with_power(-0.5)
    expect(x.power == average.power == len(roots) == 1)
    spread = moments.variance(roots[0])
    expect(moments.mean(average.value)[1:] == (spread.x, spread.axes) and x.value is spread.x)
    return spread, gain.without(Factor(roots[0], -0.5)), [term.value for term in bias]


@rule("fuse.rms-norm", ("Mul", "Div"))
def rms_norm(node: ir.Node, g: Builder) -> ir.Value:
    """x / sqrt(mean(x²) + epsilon) -> RMSNormalization(x)."""
    return _build(g, _RMS, node, *first_match(_rescaled, _quotients(node)))


@rule("fuse.rms-as-quotient", "Mul")
def rms_as_quotient(node: ir.Node, g: Builder) -> ir.Value:
    """x * (1 / sqrt(mean(x²) + epsilon)) -> x / sqrt(…), which the runtime fuses at any opset."""
    x, inverse = sorted(operands(node), key=lambda value: made_by(value, "Reciprocal") is not None)
    root = operand(producer(inverse, "Reciprocal"), 0)
    expect(is_private(inverse) and moments.mean_square(operand(producer(root, "Sqrt"), 0)).x is x)
    return g.op("Div", x, root)


def _rescaled(value: ir.Value, root: ir.Value, rest: Product) -> tuple[Spread, Product]:
    spread = moments.mean_square(root)
    expect(spread.x is value and not _is_centered(spread))
    return spread, rest


def _is_centered(spread: Spread) -> bool:
    try:
        return moments.centered(spread.x)[1] == spread.axes
    except NoMatch:
        return False


def _quotients(node: ir.Node) -> Iterator[tuple[ir.Value, ir.Value, Product]]:
    """Each way to read the product as value / sqrt(root) * rest."""
    whole = whole_product(node)
    for root in whole.with_power(-0.5):
        for value in whole.with_power(1):
            yield value, root, whole.without(Factor(value, 1), Factor(root, -0.5))


def _build(
    g: Builder, op_type: str, node: ir.Node, spread: Spread, rest: Product, *bias: ir.Value
) -> ir.Value:
    x, axes, epsilon = spread
    require(are_trailing(axes), f"{op_type} works only on the last axes")
    require(dtype(x) != ir.DataType.DOUBLE, f"{op_type} computes in single precision")
    dims = shape(x)[axes[0] :]
    require(all(isinstance(n, int) and n for n in dims), "the normalized axes have no fixed size")
    require_replaceable(node, [x, *rest.values, *bias])
    ones = np.ones(tuple(map(static, dims)), dtype(x).numpy())
    return rest.times(g, g.op(op_type, x, ones, axis=axes[0], epsilon=epsilon))
