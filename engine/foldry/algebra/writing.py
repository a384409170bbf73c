"""From a canonical form back to a term, with as few operators as a greedy search finds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import reduce

from foldry.algebra.conditions import Choice, Compare, Condition, negation
from foldry.algebra.operations import long_division
from foldry.algebra.pieces import pieces, shifts
from foldry.algebra.polynomial import Atom, Call, Expr, Int, Monomial, of_atom, polynomial, terms
from foldry.algebra.scope import Piece, Scope
from foldry.algebra.sums import Summands, comparison, total
from foldry.algebra.tree import Term, op, operator_count

_Rest = dict[Monomial, int]


class Writer:
    """Writes values that are evaluated in one scope."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._names = {variable.atom: name for name, variable in scope.variables.items()}
        self._written: dict[Int, Term] = {}
        self._monomials: dict[Monomial, Term] = {}
        self._open: set[Piece] = set()
        self._nested: dict[Condition, Writer] = {}

    def number(self, value: Int) -> Term:
        if isinstance(value, int):
            return value
        if value not in self._written:
            self._written[value] = min(
                (total(*option) for option in self._options(value)), key=operator_count
            )
        return self._written[value]

    def condition(self, condition: Condition) -> Term:
        if isinstance(condition, bool):
            return condition
        if isinstance(condition, Compare):
            options = self._options(condition.value)
            written = (comparison(condition.relation, *option) for option in options)
            return min(written, key=operator_count)
        parts = map(self.condition, condition.parts)
        term = reduce(lambda left, right: op(condition.connective, left, right), parts)
        self._scope.conditions.setdefault(term, condition)
        return term

    def _given(self, fact: Condition) -> Writer:
        if fact not in self._nested:
            self._nested[fact] = Writer(self._scope.given(fact))
        return self._nested[fact]

    def _options(self, value: Expr) -> Iterator[tuple[Summands, int]]:
        self._scope.budget.spend(len(value.terms))
        yield self._covered(value)
        uses = Counter(atom for monomial in value.terms for atom in dict.fromkeys(monomial))
        [(atom, count)] = uses.most_common(1)
        if count > 1:
            multiple = polynomial(term for term in value.terms.items() if atom in term[0])
            factor = of_atom(atom)
            product = op("mul", self.number(long_division(multiple, factor)[0]), self._atom(atom))
            yield self._beside(1, product, value - multiple)
        for monomial, weight in value.terms.items():
            if len(monomial) == 1 and isinstance(choice := monomial[0], Choice):
                rest = value - weight * of_atom(choice)
                for shift in shifts(choice.then, choice.otherwise, rest, weight)[1:]:
                    yield self._beside(weight, self._select(choice, shift), rest + weight * shift)
                break

    def _beside(self, weight: int, term: Term, rest: Int) -> tuple[Summands, int]:
        if isinstance(rest, int):
            return [(weight, term)], rest
        summands, constant = min(self._options(rest), key=lambda o: operator_count(total(*o)))
        return [(weight, term), *summands], constant

    def _covered(self, value: Expr) -> tuple[Summands, int]:
        """Takes multiples of pieces out of the value for as long as that makes it cheaper."""
        rest, taken = dict(value.terms), Summands()
        if all(len(m) < 2 and not any(isinstance(a, Call) for a in m) for m in rest):
            candidates = []
        else:
            candidates = [
                p for p in dict.fromkeys(pieces(self._scope, value)) if p not in self._open
            ]
        while candidates and (step := self._best_step(rest, taken, candidates)):
            rest, taken = step
        constant = rest.pop((), 0)
        return taken + [(c, self._monomial(m)) for m, c in rest.items()], constant

    def _best_step(
        self, rest: _Rest, taken: Summands, candidates: list[Piece]
    ) -> tuple[_Rest, Summands] | None:
        self._scope.budget.spend(len(candidates))
        best, lowest = None, self._cost(rest, taken)
        for piece in candidates:
            made = terms(piece.value)
            shared = [m for m in made if m in rest]
            if not any(len(m) > 1 or (m and isinstance(m[0], Call)) for m in shared):
                continue
            for weight in dict.fromkeys(
                rest[m] // made[m] for m in shared if not rest[m] % made[m]
            ):
                left = rest | {m: rest.get(m, 0) - weight * c for m, c in made.items()}
                left = {m: c for m, c in left.items() if c}
                if any(m not in rest and not self._names.keys() >= {*m} for m in left):
                    continue
                if self._cost(left, [*taken, (weight, 0)]) + 1 >= lowest:
                    continue
                more = [*taken, (weight, self._piece(piece))]
                if (cost := self._cost(left, more)) < lowest:
                    best, lowest = (left, more), cost
        return best

    def _cost(self, rest: _Rest, taken: Summands) -> float:
        summands = taken + [(c, self._monomial(m)) for m, c in rest.items() if m]
        weights = {abs(weight) for weight, _ in summands} - {1}
        negated = not (weights or () in rest or any(weight > 0 for weight, _ in summands))
        inside = sum(operator_count(term) for _, term in summands)
        # At equal length a piece wins: remainders keep the numbers small, and the input's spelling.
        return inside + len(rest) * 1.01 + len(taken) + len(weights) + negated

    def _piece(self, piece: Piece) -> Term:
        self._open.add(piece)
        term = op(piece.operator, *map(self.number, piece.args))
        self._open.discard(piece)
        return term

    def _monomial(self, monomial: Monomial) -> Term:
        if monomial not in self._monomials:
            factors = map(self._atom, monomial)
            self._monomials[monomial] = reduce(lambda a, b: op("mul", a, b), factors)
        return self._monomials[monomial]

    def _atom(self, atom: Atom) -> Term:
        if isinstance(atom, Call):
            return op(atom.function, self.number(atom.left), self.number(atom.right))
        return self._select(atom, 0) if isinstance(atom, Choice) else self._names[atom]

    def _select(self, choice: Choice, shift: Int) -> Term:
        then = self._given(choice.condition).number(choice.then - shift)
        otherwise = self._given(negation(choice.condition)).number(choice.otherwise - shift)
        return op("select", self.condition(choice.condition), then, otherwise)
