"""How often a Loop runs, and its integers in terms of the iteration."""

import operator
from collections.abc import Callable
from functools import reduce

import onnx_ir as ir

from foldry.algebra import Int, at_most, maximum, minimum, substitute, symbol, variables
from foldry.graph.facts import (
    INDEX_TYPES,
    NotKnown,
    dtype,
    elements,
    operand,
    operands,
    optional_operand,
    rank,
    scalar,
    shape,
    static,
)
from foldry.graph.operators import RESHAPES
from foldry.rewriting import Builder, NearMiss, made_by, require
from foldry.rules.recurrence.frames import fixed_integers, unreshaped
from foldry.shapes.elementwise import equal, less

ITERATION = symbol("iteration", 0)
_UNCOUNTED = "the number of iterations is not known when the loop starts"
_ORDER = {"Less": (1, 0), "LessOrEqual": (1, 1), "Greater": (-1, 0), "GreaterOrEqual": (-1, 1)}
"""For `a OP b`: the sign and the offset with which `sign * (b - a) + offset > 0` says the same."""
_ARITHMETIC: dict[str, Callable[..., Int]] = {
    "Add": operator.add,
    "Max": lambda *terms: reduce(maximum, terms),
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Sub": operator.sub,
}


def _broadcast(vectors: list[list[Int]]) -> list[tuple[Int, ...]]:
    length = max(map(len, vectors))
    if any(len(vector) not in (1, length) for vector in vectors):
        raise NotKnown
    return [tuple(vector[n % len(vector)] for vector in vectors) for n in range(length)]


def at_iteration(expression: Int, iteration: Int) -> Int:
    return substitute(expression, {next(variables(ITERATION)): iteration})


def progression(expression: Int) -> tuple[Int, int]:
    """The first value and the stride of an integer that changes by a constant."""
    start = at_iteration(expression, 0)
    stride = at_iteration(expression, 1) - start
    if not isinstance(stride, int) or expression != start + stride * ITERATION:
        raise NotKnown
    return start, stride


class Counters:
    def __init__(self, known: dict[ir.Value, Int]) -> None:
        self.known = known

    def adopt(self, variable: ir.Value, initial: ir.Value, updated: ir.Value) -> None:
        """Take a carried variable for a counter, if every iteration adds a constant to it."""
        self.known[variable] = previous = symbol("previous")
        try:
            stride = self.single(updated) - previous
            if not isinstance(stride, int):
                raise NotKnown
            self.known[variable] = self.single(initial) + stride * ITERATION
        except NotKnown:
            del self.known[variable]

    def single(self, value: ir.Value) -> Int:
        if len(found := self.integers(value)) != 1:
            raise NotKnown
        return found[0]

    def integers(self, value: ir.Value) -> list[Int]:
        if value in self.known:
            return [self.known[value]]
        if dtype(value) not in INDEX_TYPES:
            raise NotKnown
        if node := made_by(value, "Cast", "Identity", *RESHAPES):
            return self.integers(operand(node, 0))
        if None not in (found := elements(value).ravel().tolist()):
            return list(found)
        node = made_by(value, "Concat", "Gather", "Where", *_ARITHMETIC)
        if node is None or rank(value) > 1:
            raise NotKnown
        if node.op_type == "Where":
            condition, *sides = operands(node)
            choices = [self._decided(condition), *map(self.integers, sides)]
            return [a if holds else b for holds, a, b in _broadcast(choices)]
        given = [self.integers(part) for part in operands(node)]
        if node.op_type == "Concat":
            return [element for part in given for element in part]
        if node.op_type == "Gather":
            if rank(operand(node, 0)) != 1:
                raise NotKnown
            return [given[0][static(position)] for position in given[1]]
        return [_ARITHMETIC[node.op_type](*each) for each in _broadcast(given)]

    def _decided(self, condition: ir.Value) -> list[Int]:
        """The elements of a condition that is the same in every iteration."""
        if (node := made_by(condition, "Equal", "Less")) is None:
            return fixed_integers(condition)
        pairs = _broadcast([*map(self.integers, operands(node))])
        decide = less if node.op_type == "Less" else equal
        return [static(decide(*pair)) for pair in pairs]

    def margins(self, condition: ir.Value, holds: ir.Value | None = None) -> list[Int]:
        """Integers that are all positive exactly when the condition is true."""
        condition = unreshaped(condition)
        if condition is holds:
            return []
        if (fixed := scalar(condition)) is not None:
            return [] if fixed else [0]
        node = made_by(condition, "And", "Cast", "Identity", *_ORDER)
        if node is None:
            raise NotKnown
        if node.op_type not in _ORDER:
            return [margin for part in operands(node) for margin in self.margins(part, holds)]
        sign, offset = _ORDER[node.op_type]
        return [sign * (self.single(operand(node, 1)) - self.single(operand(node, 0))) + offset]


def trip_count(g: Builder, loop: ir.Node, body: ir.Graph, counters: Counters) -> Int:
    most, condition = optional_operand(loop, 0), optional_operand(loop, 1)
    try:
        entry = [] if condition is None else counters.margins(condition)
        staying = counters.margins(body.outputs[0], holds=body.inputs[1])
        # Without a first condition, the standard ignores the body's and the runtime does not.
        require(condition is not None or not staying, _UNCOUNTED)
        limits = [limit for margin in staying if (limit := _limit(margin)) is not None]
    except NotKnown:
        raise NearMiss(_UNCOUNTED) from None
    bound = [] if most is None else [_most_trips(g, most, counters, alone=not limits)]
    entry = [margin for margin in entry if not at_most(1, margin)]
    require(not any(at_most(margin, 0) for margin in entry), "the loop never runs")
    require({*entry} <= {*limits, *bound} and (limits or bound), _UNCOUNTED)
    # The first iteration runs before the body's condition is looked at.
    count, *others = bound + [n if n in entry + bound else maximum(n, 1) for n in limits]
    for other in others:
        count = minimum(count, other)
    require(not at_most(count, 0), "the loop never runs")
    return maximum(count, 0)


def _limit(margin: Int) -> Int | None:
    """After how many iterations the margin that each leaves is no longer positive, if ever."""
    start, stride = progression(margin)
    if stride >= 0 and at_most(1, start):
        return None
    if stride != -1:
        raise NotKnown
    return start + 1


def _most_trips(g: Builder, most: ir.Value, counters: Counters, alone: bool) -> Int:
    try:
        return counters.single(most)
    except NotKnown:
        require(alone, _UNCOUNTED)
        return shape(g.op("Range", 0, g.reshape(most, []), 1))[0]
