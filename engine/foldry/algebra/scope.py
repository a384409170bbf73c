"""What is known at one place in an expression: the variables' bounds and enclosing conditions."""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

from foldry.algebra.bounds import Interval, call_bounds, sum_bounds
from foldry.algebra.conditions import (
    Choice,
    Compare,
    Condition,
    Junction,
    at_least,
    both,
    conjuncts,
    negation,
    unknowns,
)
from foldry.algebra.points import POINTS, Point
from foldry.algebra.polynomial import (
    Atom,
    Call,
    Expr,
    Int,
    Var,
    coefficients,
    lone_calls,
    of_atom,
    offset,
    terms,
)
from foldry.algebra.prover import Refutation
from foldry.algebra.tree import Operator, Term


class Exhausted(Exception):
    """The work allowed for one expression is used up."""


class Budget:
    def __init__(self, steps: int) -> None:
        self.steps = steps

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise Exhausted


class Piece(NamedTuple):
    """One way to compute `value`."""

    value: Int
    operator: Operator
    args: tuple[Int, Int]


class Scope:
    """Holds its facts, and what has been worked out from them."""

    def __init__(
        self,
        variables: dict[str, Expr],
        budget: Budget,
        parent: Scope | None = None,
        fact: Condition = True,
    ) -> None:
        self.variables, self.budget, self.parent = variables, budget, parent
        self._fact = fact
        self._all: Condition = both(parent._all, fact) if parent else fact
        self.numbers: dict[Term, Int] = {}
        self.conditions: dict[Term, Condition] = {}
        self.quotients: dict[tuple[Int, Int], Int] = {}
        self.pieces: dict[Piece, None] = {}
        self._children: dict[Condition, Scope] = {}
        self._bounds: dict[Int, Interval] = {}
        self._atom_bounds: dict[str, Interval] = {}
        self._proved: dict[Condition, bool] = {}

    def given(self, fact: Condition) -> Scope:
        if fact is True:
            return self
        if fact not in self._children:
            self._children[fact] = Scope(self.variables, self.budget, self, fact)
        return self._children[fact]

    @cached_property
    def points(self) -> list[Point]:
        """Sample points at which the facts hold."""
        points = self.parent.points if self.parent else map(Point, range(POINTS))
        return [point for point in points if point.satisfies(self._fact)]

    def proves(self, claim: Condition) -> bool:
        if isinstance(claim, bool):
            return claim
        if claim not in self._proved:
            self._proved[claim] = self._prove(claim)
        return self._proved[claim]

    def _prove(self, claim: Compare | Junction) -> bool:
        margin = claim.value if isinstance(claim, Compare) and claim.relation == "ge" else -1
        if sum_bounds(margin, self._of_atom)[0] >= 0:
            return True
        if not all(point.satisfies(claim) for point in self.points):
            return False
        if self.bounds(margin)[0] >= 0:
            return True
        refutation = Refutation(self.bounds, self.budget.spend)
        return refutation.succeeds([negation(claim), *self._related(claim)])

    def _related(self, claim: Condition) -> list[Condition]:
        """The facts that are tied to the claim by a chain of shared variables."""
        facts = {fact: unknowns(fact) for fact in conjuncts(self._all)}
        reached = unknowns(claim)
        related: list[Condition] = []
        while near := [fact for fact, names in facts.items() if names & reached]:
            related += near
            reached = reached.union(*map(facts.pop, near))
        return related

    def at_most(self, small: Int, large: Int) -> bool:
        return self.proves(at_least(large, small))

    def bounds(self, value: Int) -> Interval:
        """An inclusive interval that holds the value."""
        if isinstance(value, int):
            return value, value
        if value not in self._bounds:
            self.budget.spend(len(value.terms))
            low, high = sum_bounds(value, self._of_atom)
            for other in (self._through_remainder(value), self._stated(value)):
                low, high = max(low, other[0]), min(high, other[1])
            step, start = math.gcd(*coefficients(value)), offset(value)
            self._bounds[value] = (
                low + (start - low) % step if low > -math.inf else low,
                high - (high - start) % step if high < math.inf else high,
            )
        return self._bounds[value]

    def _through_remainder(self, value: Expr) -> Interval:
        """Bounds from `d * (x // d) == x - r`, which see that `x` and its quotient cancel."""
        calls = lone_calls(value, "floordiv") if len(coefficients(value)) > 1 else []
        for call, factor in calls:
            if not isinstance(divisor := call.right, int):
                continue
            numerator = call.left
            for finer, _ in calls:
                step = finer.right
                if (
                    finer.left == call.left
                    and isinstance(step, int)
                    and step < divisor
                    and divisor % step == 0
                ):
                    numerator, divisor = of_atom(finer), divisor // step
                    break
            low, high = self.bounds((value - factor * of_atom(call)) * divisor + factor * numerator)
            slack = -factor * (divisor - 1)
            return (
                -(-(low + min(slack, 0)) // divisor) if low > -math.inf else low,
                (high + max(slack, 0)) // divisor if high < math.inf else high,
            )
        return -math.inf, math.inf

    @cached_property
    def _inequalities(self) -> list[Int]:
        found: list[Int] = []
        for fact in conjuncts(self._all):
            if isinstance(fact, Compare) and fact.relation != "ne":
                found += [fact.value] if fact.relation == "ge" else [fact.value, -fact.value]
        return found

    @cached_property
    def has_equations(self) -> bool:
        return any(-value in self._inequalities for value in self._inequalities)

    def _stated(self, value: Expr) -> Interval:
        """Bounds from facts about a multiple of the same sum."""
        low, high = -math.inf, math.inf
        for fact in self._inequalities:
            stated = {m: c for m, c in terms(fact).items() if m}
            first = next(iter(stated))
            factor = value.terms.get(first, 0) // stated[first]
            if {m: c * factor for m, c in stated.items()} == {
                m: c for m, c in value.terms.items() if m
            }:
                limit = offset(value) - factor * offset(fact)
                low, high = (max(low, limit), high) if factor > 0 else (low, min(high, limit))
        return low, high

    def _of_atom(self, atom: Atom) -> Interval:
        if atom.text not in self._atom_bounds:
            if isinstance(atom, Choice):
                a, b = self.bounds(atom.then), self.bounds(atom.otherwise)
                low, high = min(a[0], b[0]), max(a[1], b[1])
            elif isinstance(atom, Call):
                low, high = call_bounds(
                    atom.function, self.bounds(atom.left), self.bounds(atom.right)
                )
            else:
                assert isinstance(atom, Var)
                low, high = atom.low, atom.high
            if self._inequalities:
                stated = self._stated(of_atom(atom))
                low, high = max(low, stated[0]), min(high, stated[1])
            self._atom_bounds[atom.text] = low, high
        return self._atom_bounds[atom.text]
