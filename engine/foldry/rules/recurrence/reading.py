"""Reads the nodes of a step as a polynomial.

Reading stops at whatever a matrix product reads, and at whatever both an activation and other
arithmetic read. A cell's inputs and states are such values, so a step is read without its past.
"""

from functools import cache

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import (
    NotKnown,
    axis_of,
    is_constant,
    operand,
    operands,
    optional_operand,
    param,
    rank,
    scalar,
    shape,
    static,
)
from foldry.graph.operators import PRODUCTS
from foldry.graph.parameters import cuts
from foldry.rewriting import NoMatch, expect, made_by
from foldry.rules.recurrence import polynomial as p
from foldry.rules.recurrence.deferred import stored
from foldry.rules.recurrence.matrices import (
    ARITHMETIC,
    GATING,
    OPERATORS,
    SQUASHING,
    core,
    is_boundary,
    opaque,
    rows,
    width,
)
from foldry.rules.recurrence.polynomial import ONE, Activation, Gate, Polynomial
from foldry.rules.recurrence.single_steps import single_step

_DEEPEST = 32


class Reader:
    def __init__(self) -> None:
        self._known: dict[ir.Value, Polynomial] = {}
        self._depth = 0
        self._is_boundary = cache(is_boundary)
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
                self._known[value] = opaque(value)
            finally:
                self._depth -= 1
        return self._known[value]

    def _operand(self, value: ir.Value, result: ir.Value) -> Polynomial:
        """An operand of arithmetic. Only constants may broadcast, and only whole rows."""
        number = scalar(value)
        if number is None or not np.isfinite(number):
            expect(width(value) == width(result))
        expect(rows(value) in (1, rows(result)))
        return self._within_step(value)

    def _within_step(self, value: ir.Value) -> Polynomial:
        return opaque(value) if self._is_boundary(core(value)) else self.expand(value)

    def _computed(self, value: ir.Value) -> Polynomial:
        node = value.producer()
        if node is None or node.domain:
            raise NoMatch
        if node.op_type in ARITHMETIC:
            return _arithmetic(node.op_type, [self._operand(v, value) for v in operands(node)])
        if node.op_type == "Where":
            return _either(*(self._operand(v, value) for v in operands(node)[1:]))
        if node.op_type in OPERATORS:
            return self._operator(node, value)
        if node.op_type in PRODUCTS:
            return self._product(node)
        if node.op_type in GATING | SQUASHING:
            names = ("alpha", "beta") if node.op_type == "HardSigmoid" else ()
            activation = Activation(node.op_type, tuple(param(node, name) for name in names))
            gate = Gate(activation, self.expand(operand(node, 0)))
            self.origins[gate] = core(operand(node, 0))
            return p.of_gate(gate)
        span = _span(node, value)
        return p.columns(self._within_step(operand(node, 0)), span)

    def _operator(self, node: ir.Node, value: ir.Value) -> Polynomial:
        state, memory = single_step(node)
        for memory_value in node.outputs[2:]:
            if value is memory_value:
                return memory
            self.origins |= {
                gate: memory_value for gate in state[0].gates if gate.argument == memory
            }
        return state

    def _product(self, node: ir.Node) -> Polynomial:
        left, right = operand(node, 0), operand(node, 1)
        expect(is_constant(right) and rank(right) == 2 and not param(node, "transA"))
        matrix = stored(right).apply(np.transpose) if param(node, "transB") else stored(right)
        joined = made_by(core(left), "Concat")
        if joined and axis_of(joined, rank(core(left))) == rank(core(left)) - 1:
            parts, start = [], 0
            for part in operands(joined):
                span = range(start, start := start + width(part))
                parts.append(p.projected(opaque(part), matrix.rows(span), len(span)))
        else:
            parts = [p.projected(opaque(left), matrix, width(left))]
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


def _either(one: Polynomial, other: Polynomial) -> Polynomial:
    """A choice between two spellings of one polynomial, as a linear interpolation makes."""
    expect(not any(monomial.coefficient for monomial in p.total(one, p.scaled(other, -1))))
    return p.total(one, p.scaled(other, 0))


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
