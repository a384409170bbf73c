"""Values as matrices with a row for each item of the batch, and where a step ends."""

import numpy as np
import onnx_ir as ir

from foldry.algebra import Int
from foldry.graph.facts import NotKnown, is_constant, operand, product, rank, scalar, shape, static
from foldry.graph.operators import PRODUCTS, RESHAPES
from foldry.graph.usage import uses
from foldry.rewriting import NoMatch, expect, made_by
from foldry.rules.recurrence import polynomial as p
from foldry.rules.recurrence.deferred import stored
from foldry.rules.recurrence.polynomial import ONE, Polynomial, Term

GATING = frozenset({"HardSigmoid", "Sigmoid"})
SQUASHING = frozenset({"Relu", "Tanh"})
OPERATORS = frozenset({"GRU", "LSTM", "RNN"})
ARITHMETIC = frozenset({"Add", "Div", "Mul", "Neg", "Sub", "Sum"})


def rows(value: ir.Value) -> Int:
    return product(shape(value)[:-1])


def width(value: ir.Value) -> int:
    expect(rank(value))
    return static(shape(value)[-1])


def core(value: ir.Value) -> ir.Value:
    """The value before any reshapes that leave it the same matrix."""
    while node := made_by(value, *RESHAPES):
        inner = operand(node, 0)
        try:
            expect((rows(inner), width(inner)) == (rows(value), width(value)))
        except (NoMatch, NotKnown):
            break
        value = inner
    return value


def is_projected(value: ir.Value) -> bool:
    for node, position in uses(value):
        if node.op_type in OPERATORS or (node.op_type in PRODUCTS and position == 0):
            return True
        passes_on = node.op_type in RESHAPES and position == 0
        # A Concat that collects many steps is no part of one.
        joins = node.op_type == "Concat" and shape(node.outputs[0])[:-1] == shape(value)[:-1]
        if (passes_on or joins) and is_projected(node.outputs[0]):
            return True
    return False


def is_boundary(value: ir.Value) -> bool:
    if value.producer() is None:
        return True
    return any(use.node.op_type in SQUASHING for use in uses(value)) or is_projected(value)


def as_constant(value: ir.Value) -> Polynomial | None:
    """The value if it is a constant, or one that is repeated for a batch of any size."""
    number = scalar(value)
    if number is not None and np.isfinite(number):
        return p.of_term(ONE, number)
    if is_constant(value):
        return p.of_term(Term(matrix=stored(value))) if rank(value) else None
    repeated = made_by(value, "Expand")
    if repeated and is_constant(row := operand(repeated, 0)) and rank(row):
        is_row = (rows(row), width(row)) == (1, width(value))
        return p.of_term(Term(matrix=stored(row))) if is_row else None
    return None


def opaque(value: ir.Value) -> Polynomial:
    """The value as a constant, or else as itself."""
    return as_constant(core(value)) or p.of_term(Term(core(value), span=range(width(value))))
