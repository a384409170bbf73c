"""The canonical form: a polynomial over variables and calls that no sum or product can express.

A polynomial without symbols is always a plain `int`, so `==` decides equality of canonical forms.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, TypeAlias


class Atom:
    """A factor of a monomial. Its text is its identity and its place in the order."""

    __slots__ = ("text",)
    text: str

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Atom) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __lt__(self, other: Atom) -> bool:
        return self.text < other.text

    def __repr__(self) -> str:
        return self.text


class Var(Atom):
    """An unknown integer between inclusive bounds."""

    __slots__ = ("high", "low")

    def __init__(self, name: str, low: float, high: float) -> None:
        self.text = name if name.isidentifier() else repr(name)
        self.low, self.high = low, high


Function: TypeAlias = Literal["floordiv", "truncdiv", "min", "max"]


class Call(Atom):
    """A division, minimum or maximum that does not simplify."""

    __slots__ = ("function", "left", "right")

    def __init__(self, function: Function, left: Int, right: Int) -> None:
        self.function, self.left, self.right = function, left, right
        self.text = f"{function}({left}, {right})"


Monomial: TypeAlias = tuple[Atom, ...]


class Expr:
    """A sum of monomials with nonzero coefficients, at least one of them symbolic."""

    __slots__ = ("_hash", "terms")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms
        self._hash = 0

    @property
    def atom(self) -> Atom | None:
        """The atom that this expression consists of, if it is nothing more."""
        if len(self.terms) != 1:
            return None
        [(monomial, coefficient)] = self.terms.items()
        return monomial[0] if coefficient == 1 == len(monomial) else None

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Expr) and self.terms == other.terms)

    def __hash__(self) -> int:
        self._hash = self._hash or hash(frozenset(self.terms.items()))
        return self._hash

    def __add__(self, other: Int) -> Int:
        return self._plus(other, 1)

    def _plus(self, other: Int, sign: int) -> Int:
        if not other:
            return self
        total = self.terms.copy()
        for monomial, coefficient in terms(other).items():
            if combined := total.get(monomial, 0) + sign * coefficient:
                total[monomial] = combined
            else:
                del total[monomial]
        return Expr(total) if any(total) else total.get((), 0)

    def __mul__(self, other: Int) -> Int:
        if other == 1:
            return self
        if isinstance(other, int):
            return Expr({m: c * other for m, c in self.terms.items()}) if other else 0
        return polynomial(
            (tuple(sorted(mine + theirs)), a * b)
            for mine, a in self.terms.items()
            for theirs, b in terms(other).items()
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Int:
        return self * -1

    def __sub__(self, other: Int) -> Int:
        return self._plus(other, -1)

    def __rsub__(self, other: int) -> Int:
        return -self + other

    def __repr__(self) -> str:
        return " + ".join(
            "*".join(
                map(str, monomial if coefficient == 1 and monomial else (coefficient, *monomial))
            )
            for monomial, coefficient in sorted(self.terms.items())
        )


Int: TypeAlias = int | Expr


def terms(value: Int) -> Mapping[Monomial, int]:
    if isinstance(value, Expr):
        return value.terms
    return {(): value} if value else {}


def polynomial(summands: Iterable[tuple[Monomial, int]]) -> Int:
    collected: dict[Monomial, int] = {}
    for monomial, coefficient in summands:
        collected[monomial] = collected.get(monomial, 0) + coefficient
    nonzero = {monomial: total for monomial, total in collected.items() if total}
    return Expr(nonzero) if any(nonzero) else nonzero.get((), 0)


def coefficients(value: Int) -> list[int]:
    """The coefficients of everything but the constant."""
    return [coefficient for monomial, coefficient in terms(value).items() if monomial]


def offset(value: Int) -> int:
    return terms(value).get((), 0)


def scaled_down(value: Int, divisor: int) -> Int:
    """Each coefficient divided, rounding down."""
    return polynomial((m, c // divisor) for m, c in terms(value).items())


def lone_calls(value: Int, function: Function) -> list[tuple[Call, int]]:
    """The summands that are a number times a call of this function, outermost first."""
    found = [
        (m[0], c)
        for m, c in terms(value).items()
        if len(m) == 1 and isinstance(m[0], Call) and m[0].function == function
    ]
    return sorted(found, key=lambda pair: (len(pair[0].text), pair[0].text), reverse=True)


def of_atom(atom: Atom) -> Expr:
    return Expr({(atom,): 1})


def symbol(name: str, low: float = -math.inf, high: float = math.inf) -> Expr:
    return of_atom(Var(name, low, high))


def variables(value: Int) -> Iterator[Var]:
    for monomial in terms(value):
        for atom in monomial:
            if isinstance(atom, Call):
                yield from variables(atom.left)
                yield from variables(atom.right)
            elif isinstance(atom, Var):
                yield atom
