"""What a step computes, as a sum of products of gates, each with one linear term.

Every value is seen as a matrix, with a row for each item of the batch. A monomial whose coefficient
is zero stays, because zero times infinity is not zero.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from foldry.rewriting import NoMatch, expect
from foldry.rules.recurrence.deferred import Deferred, ones
from foldry.rules.recurrence.frames import Frame

Source = ir.Value | Frame
_MOST_MONOMIALS = 24


class Term(NamedTuple):
    """`source @ matrix`, some columns of a source, a constant matrix, or with nothing given, 1."""

    source: Source | None = None
    matrix: Deferred | None = None
    span: range | None = None


class Activation(NamedTuple):
    name: str
    parameters: tuple[float, ...] = ()


class Gate(NamedTuple):
    activation: Activation
    argument: "Polynomial"


class Monomial(NamedTuple):
    gates: frozenset[Gate]
    term: Term
    coefficient: float


Polynomial = tuple[Monomial, ...]
ONE = Term()
NO_GATES: frozenset[Gate] = frozenset()


def of_term(term: Term, coefficient: float = 1.0) -> Polynomial:
    return (Monomial(NO_GATES, term, coefficient),)


def of_gate(gate: Gate) -> Polynomial:
    return (Monomial(frozenset([gate]), ONE, 1.0),)


def total(*parts: Iterable[Monomial]) -> Polynomial:
    sums: dict[tuple[frozenset[Gate], Term], float] = {}
    for part in parts:
        for gates, term, coefficient in part:
            sums[gates, term] = sums.get((gates, term), 0.0) + coefficient
    expect(len(sums) <= _MOST_MONOMIALS)
    return tuple(Monomial(*key, coefficient) for key, coefficient in sums.items())


def scaled(polynomial: Polynomial, factor: float) -> Polynomial:
    return tuple(Monomial(gates, term, own * factor) for gates, term, own in polynomial)


def times(left: Polynomial, right: Polynomial) -> Polynomial:
    return total(_product(a, b) for a in left for b in right)


def _product(a: Monomial, b: Monomial) -> Monomial:
    expect(ONE in (a.term, b.term) and a.gates.isdisjoint(b.gates))
    term = b.term if a.term == ONE else a.term
    return Monomial(a.gates | b.gates, term, a.coefficient * b.coefficient)


def columns(polynomial: Polynomial, span: range) -> Polynomial:
    return tuple(
        Monomial(
            frozenset(Gate(gate.activation, columns(gate.argument, span)) for gate in gates),
            Term(
                term.source,
                term.matrix and term.matrix.columns(span),
                term.span and term.span[span.start : span.stop],
            ),
            coefficient,
        )
        for gates, term, coefficient in polynomial
    )


def projected(linear: Polynomial, matrix: Deferred, width: int) -> Polynomial:
    """`linear @ matrix`, where `linear` is a sum of constants and whole sources of this width."""

    def project(term: Term) -> Term:
        if term.source is None:
            return Term(None, (term.matrix or ones(width)).apply(np.matmul, matrix))
        if term.span != range(width):
            raise NoMatch
        return Term(term.source, matrix)

    return tuple(monomial._replace(term=project(monomial.term)) for monomial in linear)


def by_gates(polynomial: Polynomial) -> dict[frozenset[Gate], Polynomial]:
    """The linear factor of each product of gates."""
    groups: dict[frozenset[Gate], Polynomial] = {}
    for gates, term, coefficient in polynomial:
        groups[gates] = groups.get(gates, ()) + of_term(term, coefficient)
    return groups


def is_linear(polynomial: Polynomial) -> bool:
    return not any(monomial.gates for monomial in polynomial)


def sources(*linear: Polynomial) -> list[Source]:
    found = (monomial.term.source for polynomial in linear for monomial in polynomial)
    return [source for source in dict.fromkeys(found) if source is not None]
