"""What is known about the integers at a place in a function, in the terms of the algebra."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import cast as assume_type

from foldry.algebra import tree
from foldry.algebra.bounds import Interval, call_bounds, product_bounds
from foldry.algebra.simplify import simplify
from foldry.algebra.tree import Term
from foldry.loops.ir import Const, Expr, Op, Var
from foldry.loops.operators import COMPARISONS, INDEX_TYPES, INTEGERS, apply, cast, is_zero, limits
from foldry.loops.traversal import read, variables, walk

_NUMERIC = frozenset({"add", "sub", "mul", "min", "max", "select", *tree.DIVISIONS})
_MAX_FACTS = 12


@dataclass(frozen=True)
class Knowledge:
    intervals: Mapping[Var, Interval] = field(default_factory=dict)
    """Inclusive. An end that follows from a symbolic size is infinite: TVM takes it to fit."""
    facts: tuple[Expr, ...] = ()

    def given(self, condition: Expr) -> Knowledge:
        match condition:
            case Op("and", (a, b)):
                return self.given(a).given(b)
            case Op("not", (Op("or", (a, b)),)):
                return self.given(apply("not", a)).given(apply("not", b))
        # Memory may change while the condition is relied on.
        return self if read(condition) else replace(self, facts=(*self.facts, condition))

    def bounding(self, var: Var, interval: Interval) -> Knowledge:
        return replace(self, intervals={**self.intervals, var: interval})

    def ranging(self, var: Var, start: Expr, extent: Expr) -> Knowledge:
        (low, latest), (_, count) = self.interval(start), self.interval(extent)
        known = self.bounding(var, (low, max(low, latest + count - 1)))
        constant = isinstance(start, Const) and isinstance(extent, Const)
        return known if constant else known.given(within(var, start, extent))

    def interval(self, expr: Expr) -> Interval:
        return self._exact(expr) or limits(expr.dtype)

    def _exact(self, expr: Expr) -> Interval | None:
        """None for what the algebra cannot follow, such as arithmetic that may wrap."""
        if isinstance(expr, Const):
            return expr.value, expr.value
        if isinstance(expr, Var):
            return self.intervals.get(expr)
        if not isinstance(expr, Op) or expr.op not in (*_NUMERIC, "cast"):
            return None
        operands = expr.args[-2:]
        if operands[0].dtype not in INTEGERS:
            return None
        ends = _combine(expr.op, self.interval(operands[0]), *map(self.interval, operands[1:]))
        low, high = limits(expr.dtype)
        unbounded = expr.dtype in INDEX_TYPES
        fits = all(low <= end <= high or (unbounded and math.isinf(end)) for end in ends)
        return ends if fits else None

    def simplified(self, expr: Expr) -> Expr:
        """A shorter equal of an integer expression or a condition, or else the same."""
        compared = (n for n in walk(expr) if isinstance(n, Op) and n.op in COMPARISONS)
        first = next(compared, None) if expr.dtype == "bool" else None
        dtype = first.args[0].dtype if first else expr.dtype
        atoms: dict[Expr, str] = {}
        term = self._term(expr, atoms, dtype) if dtype in INDEX_TYPES else None
        if not isinstance(term, tree.Op):
            return expr
        own = {name: atom for atom, name in atoms.items()}
        facts = [self._term(fact, atoms) for fact in self._relevant(expr)]
        bounds = {name: self._bounds(atom) for atom, name in atoms.items()}
        result = simplify(term, bounds, [f for f in facts if f is not None], limits(dtype))
        names = {part for part in tree.subterms(result) if isinstance(part, str)}
        if tree.operator_count(result) >= term.size or names - own.keys():
            return expr
        # TVM evaluates both sides of a choice, so a new divisor might be zero on the unused one.
        if not _divisors(result) <= _divisors(term):
            return expr
        return cast(_expression(result, own, dtype), expr.dtype)

    def _bounds(self, atom: Expr) -> tuple[int, int]:
        (low, high), (least, greatest) = self.interval(atom), limits(atom.dtype)
        return int(max(low, least)), int(min(high, greatest))

    def _relevant(self, expr: Expr) -> list[Expr]:
        wanted, found = variables(expr), []
        for fact in reversed(self.facts):
            if variables(fact) & wanted:
                wanted |= variables(fact)
                found.append(fact)
        return found[:_MAX_FACTS]

    def _term(self, expr: Expr, atoms: dict[Expr, str], only: str | None = None) -> Term | None:
        """None for a condition on anything but integers, of the type `only` if that is given."""
        if expr.dtype == "bool":
            if isinstance(expr, Const):
                return bool(expr.value)
            if not isinstance(expr, Op) or expr.op not in (*COMPARISONS, *tree.CONNECTIVES):
                return None
        elif expr.dtype not in ((only,) if only else INDEX_TYPES):
            return None
        elif isinstance(expr, Const):
            return int(expr.value)
        elif not isinstance(expr, Op) or expr.op not in _NUMERIC or not self._exact(expr):
            return atoms.setdefault(expr, f"x{len(atoms)}")
        args = [term for arg in expr.args if (term := self._term(arg, atoms, only)) is not None]
        if len(args) == len(expr.args):
            return tree.op(assume_type(tree.Operator, expr.op), *args)
        return None if expr.dtype == "bool" else atoms.setdefault(expr, f"x{len(atoms)}")


def within(value: Expr, start: Expr, extent: Expr) -> Expr:
    stop = extent if is_zero(start) else apply("add", start, extent)
    return apply("and", apply("le", start, value), apply("lt", value, stop))


def _combine(op: str, a: Interval, b: Interval = (0, 0)) -> Interval:
    match op:
        case "add" | "cast":
            return a[0] + b[0], a[1] + b[1]
        case "sub":
            return a[0] - b[1], a[1] - b[0]
        case "mul":
            return product_bounds(a, b)
        case "min" | "max":
            return call_bounds(op, a, b)
        case "select":
            return min(a[0], b[0]), max(a[1], b[1])
    return _divided(op, a, b)


def _divided(op: str, a: Interval, b: Interval) -> Interval:
    if op.endswith("mod"):
        largest = max(-b[0], b[1], 1) - 1
        return (0 if (b if op == "floormod" else a)[0] >= 0 else -largest), largest
    if b[0] < 0:
        return -max(-a[0], a[1]), max(-a[0], a[1])
    least = max(b[0], 1)
    low = 0 if a[0] >= 0 else a[0] if math.isinf(a[0]) else a[0] // least
    return low, 0 if a[1] <= 0 else a[1] if math.isinf(a[1]) else a[1] // least


def _divisors(term: Term) -> set[Term]:
    divisions = (t for t in tree.subterms(term) if isinstance(t, tree.Op))
    found = (t.args[1] for t in divisions if t.operator in tree.DIVISIONS)
    return {divisor for divisor in found if not isinstance(divisor, int) or not divisor}


def _expression(term: Term, atoms: Mapping[str, Expr], dtype: str) -> Expr:
    if isinstance(term, str):
        return atoms[term]
    if isinstance(term, int):
        return Const(term, "bool" if isinstance(term, bool) else dtype)
    conditions = 2 if term.operator in tree.CONNECTIVES else int(term.operator == "select")
    args = [
        cast(_expression(arg, atoms, dtype), "bool" if place < conditions else dtype)
        for place, arg in enumerate(term.args)
    ]
    return (
        apply("sub", Const(0, dtype), *args)
        if term.operator == "neg"
        else apply(term.operator, *args)
    )
