"""The ways to compute parts of a polynomial, of which the writer picks the cheapest."""

from collections.abc import Iterator

from foldry.algebra.division import floor_quotient
from foldry.algebra.polynomial import (
    Call,
    Expr,
    Int,
    coefficients,
    lone_calls,
    of_atom,
    offset,
    polynomial,
    terms,
)
from foldry.algebra.scope import Piece, Scope


def pieces(scope: Scope, value: Expr) -> Iterator[Piece]:
    """The operations that the input had, then those that the value's own atoms suggest."""
    enclosing: Scope | None = scope
    while enclosing:
        yield from list(enclosing.pieces)
        enclosing = enclosing.parent
    for call in dict.fromkeys(atom for monomial in value.terms for atom in monomial):
        if isinstance(call, Call) and call.function in ("floordiv", "truncdiv"):
            yield _remainder(call, call.left, call.right)
    yield from _quotients(scope, value)
    for function in ("min", "max"):
        for call, factor in lone_calls(value, function):
            yield from _extremes(call, value - factor * of_atom(call), factor)


def shifts(a: Int, b: Int, rest: Int, factor: int) -> list[Int]:
    """What may be worth taking out of both alternatives, in `rest + factor * either(a, b)`."""
    shared = polynomial((m, c) for m, c in terms(a).items() if m and terms(b).get(m) == c)
    absorbed = polynomial((m, -c // factor) for m, c in terms(rest).items() if not c % factor)
    cancelled = polynomial(t for t in terms(absorbed).items() if t[0] in {*terms(a), *terms(b)})
    options = [0, shared, shared + offset(a), shared + offset(b), absorbed, cancelled]
    return list(dict.fromkeys(options))


def _remainder(call: Call, numerator: Int, divisor: Int) -> Piece:
    value = numerator - divisor * of_atom(call)
    return Piece(
        value, "floormod" if call.function == "floordiv" else "truncmod", (numerator, divisor)
    )


def _quotients(scope: Scope, value: Expr) -> Iterator[Piece]:
    calls = lone_calls(value, "floordiv")
    for call, factor in calls:
        numerator, divisor = call.left, call.right
        if not isinstance(divisor, int):
            continue
        if divisor > 2 and divisor - 1 in coefficients(numerator):
            wrapped = polynomial(
                (m, 1) for m, c in terms(numerator).items() if m and c == divisor - 1
            )
            yield _remainder(call, numerator, divisor)._replace(
                args=(numerator - divisor * wrapped, divisor)
            )
        if offset(numerator) and (whole := offset(value) // factor):
            yield Piece(of_atom(call) + whole, "floordiv", (numerator + whole * divisor, divisor))
        for step in dict.fromkeys(finer.right for finer, _ in calls):
            if isinstance(step, int) and step < divisor and divisor % step == 0:
                yield _remainder(call, floor_quotient(scope, numerator, step), divisor // step)


def _extremes(call: Call, rest: Int, factor: int) -> Iterator[Piece]:
    for shift in shifts(call.left, call.right, rest, factor):
        value, a, b = of_atom(call) - shift, call.left - shift, call.right - shift
        yield Piece(value, call.function, (a, b))
        yield Piece(-value, "max" if call.function == "min" else "min", (-a, -b))
