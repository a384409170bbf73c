"""Reads the nodes of a step as a polynomial.

Reading stops at whatever a matrix product reads, and at whatever both an activation and other
arithmetic read. A cell's inputs and states are such values, so a step is read without its past.
"""

import numpy as np
import onnx_ir as ir

from foldry.algebra import Int
from foldry.graph.facts import (
    NotKnown,
    axis_of,
    is_constant,
    operand,
    operands,
    optional_operand,
    param,
    product,
    rank,
    scalar,
    shape,
    static,
)
from foldry.graph.operators import RESHAPES
from foldry.graph.parameters import cuts
from foldry.rewriting import NoMatch, expect, made_by
from foldry.rules.recurrence import polynomial as p
from foldry.rules.recurrence.deferred import stored
from foldry.rules.recurrence.polynomial import ONE, Activation, Gate, Polynomial, Term

GATING = frozenset({"HardSigmoid", "Sigmoid"})
SQUASHING = frozenset({"Relu", "Tanh"})
PRODUCTS = frozenset({"Gemm", "MatMul"})
ARITHMETIC = frozenset({"Add", "Div", "Mul", "Neg", "Sub", "Sum"})
_DEEPEST = 32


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


def _is_projected(value: ir.Value) -> bool:
    for node, position in value.uses():
        if node.op_type in PRODUCTS and position == 0:
            return True
        passes_on = node.op_type in RESHAPES and position == 0
        # A Concat that collects many steps is no part of one.
        joins = node.op_type == "Concat" and shape(node.outputs[0])[:-1] == shape(value)[:-1]
        if (passes_on or joins) and _is_projected(node.outputs[0]):
            return True
    return False


def _is_boundary(value: ir.Value) -> bool:
    return any(use.node.op_type in SQUASHING for use in value.uses()) or _is_projected(value)


def _opaque(value: ir.Value) -> Polynomial:
    if not is_constant(value):
        return p.of_term(Term(core(value), span=range(width(value))))
    number = scalar(value)
    if number is not None and np.isfinite(number):
        return p.of_term(ONE, number)
    expect(rank(value))
    return p.of_term(Term(matrix=stored(value)))


class Reader:
    def __init__(self) -> None:
        self._known: dict[ir.Value, Polynomial] = {}
        self._depth = 0
        self.origins: dict[Gate, ir.Value] = {}
        """What each activation was applied to."""

    def expand(self, value: ir.Value) -> Polynomial:
        """The value in terms of others, or as itself where that is no polynomial."""
        value = core(value)
        if value not in self._known:
            self._depth += 1
            try:
                expect(self._depth < _DEEPEST and not is_constant(value))
                self._known[value] = self._computed(value)
            except (NoMatch, NotKnown):
                self._known[value] = _opaque(value)
            finally:
                self._depth -= 1
        return self._known[value]

    def _operand(self, value: ir.Value, result: ir.Value) -> Polynomial:
        """An operand of arithmetic. Only constants may broadcast, and only whole rows."""
        if is_constant(value) and product(shape(value)) == 1 and width(result) > 1:
            expect(np.isfinite(scalar(value)))
            return _opaque(value)
        if not (is_constant(value) and scalar(value) is not None):
            expect(width(value) == width(result) and rows(value) in (1, rows(result)))
        return _opaque(value) if _is_boundary(core(value)) else self.expand(value)

    def _computed(self, value: ir.Value) -> Polynomial:
        node = value.producer()
        if node is None or node.domain:
            raise NoMatch
        if node.op_type in ARITHMETIC:
            return _arithmetic(node.op_type, [self._operand(v, value) for v in operands(node)])
        if node.op_type in PRODUCTS:
            return self._product(node)
        if node.op_type in GATING | SQUASHING:
            names = ("alpha", "beta") if node.op_type == "HardSigmoid" else ()
            activation = Activation(node.op_type, tuple(param(node, name) for name in names))
            gate = Gate(activation, self.expand(operand(node, 0)))
            self.origins[gate] = core(operand(node, 0))
            return p.of_gate(gate)
        span = _span(node, value)
        whole = operand(node, 0)
        return p.columns(_opaque(whole) if _is_boundary(core(whole)) else self.expand(whole), span)

    def _product(self, node: ir.Node) -> Polynomial:
        left, right = operand(node, 0), operand(node, 1)
        expect(is_constant(right) and rank(right) == 2 and not param(node, "transA"))
        matrix = stored(right).apply(np.transpose) if param(node, "transB") else stored(right)
        joined = made_by(core(left), "Concat")
        if joined and axis_of(joined, rank(core(left))) == rank(core(left)) - 1:
            parts, start = [], 0
            for part in operands(joined):
                span = range(start, start := start + width(part))
                parts.append(p.projected(_opaque(part), matrix.rows(span), len(span)))
        else:
            parts = [p.projected(_opaque(left), matrix, width(left))]
        result = p.scaled(p.total(*parts), param(node, "alpha", 1.0))
        if (addend := optional_operand(node, 2)) is None:
            return result
        beta = param(node, "beta")
        return p.total(result, p.scaled(self._operand(addend, node.outputs[0]), beta))


def _arithmetic(op_type: str, given: list[Polynomial]) -> Polynomial:
    match op_type, given:
        case "Mul", [left, right]:
            return p.times(left, right)
        case "Sub", [left, right]:
            return p.total(left, p.scaled(right, -1))
        case "Neg", [only]:
            return p.scaled(only, -1)
        case "Div", [left, [divisor]] if divisor[:2] == (p.NO_GATES, ONE) and divisor.coefficient:
            return p.scaled(left, 1 / divisor.coefficient)
    expect(op_type in ("Add", "Sum"))
    return p.total(*given)


def _span(node: ir.Node, value: ir.Value) -> range:
    """The columns that a Slice or a Split takes."""
    expect(node.op_type in ("Slice", "Split"))
    whole = operand(node, 0)
    expect(shape(whole)[:-1] == shape(value)[:-1] and width(value))
    last = rank(whole) - 1
    if node.op_type == "Split":
        expect(axis_of(node, rank(whole)) == last)
        start = sum(map(width, node.outputs[: value.index()]))
    else:
        by_axis = cuts(node)
        expect(last in by_axis and all(cut.step == 1 for cut in by_axis.values()))
        start = static(by_axis[last].resolve(width(whole))[0])
    return range(start, start + width(value))
