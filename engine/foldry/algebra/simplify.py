"""The shortest way that the algebra finds to write an expression."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from foldry.algebra.conditions import Condition, both, either, negation, nonzero
from foldry.algebra.polynomial import symbol
from foldry.algebra.reading import arguments, condition, number
from foldry.algebra.scope import Budget, Exhausted, Scope
from foldry.algebra.shortening import improvements
from foldry.algebra.tree import DIVISIONS, Op, Term, is_condition, subterms

_STEPS = 60_000


def simplify(
    term: Term,
    bounds: Mapping[str, tuple[int | None, int | None]],
    assuming: Sequence[Term] = (),
    fits: tuple[int, int] | None = None,
) -> Term:
    """An equal term with no more operators, wherever the variables are within their inclusive
    `bounds`, the conditions in `assuming` hold and the term itself does not divide by zero.

    With `fits`, no part of a changed result can leave that inclusive range. The work is limited:
    when it runs out, the best term so far is returned.
    """
    best = term
    with _as_far_as_possible():
        parts = [part for whole in (term, *assuming) for part in subterms(whole)]
        variables = {}
        for name in (part for part in parts if isinstance(part, str)):
            low, high = bounds.get(name, (None, None))
            variables[name] = symbol(
                name, -math.inf if low is None else low, math.inf if high is None else high
            )
        scope = Scope(variables, Budget(_STEPS))
        for fact in assuming:
            scope = scope.given(condition(scope, fact))
        scope = scope.given(_defined(scope, term))
        for candidate in improvements(scope, term):
            if scope.proves(_defined(scope, candidate)) and _fits(scope, candidate, fits):
                best = candidate
    return best


@contextmanager
def _as_far_as_possible() -> Iterator[None]:
    try:
        yield
    except (Exhausted, RecursionError):
        pass
    except OverflowError:  # A number too large to be combined with an infinite bound.
        pass
    except ValueError as error:  # A number too long for an atom's text.
        if "integer string conversion" not in str(error):
            raise


def _defined(scope: Scope, term: Term) -> Condition:
    """The condition under which the term does not divide by zero."""
    if not isinstance(term, Op) or not any(map(_may_fail, subterms(term))):
        return True
    inner = [_defined(*argument) for argument in arguments(scope, term)]
    if term.operator in DIVISIONS:
        inner.append(nonzero(number(scope, term.args[1])))
    elif term.operator in ("select", "and", "or"):
        first = condition(scope, term.args[0])
        skipped = [first] if term.operator == "or" else [negation(first), first]
        inner[1:] = map(either, skipped, inner[1:])
    return both(*inner)


def _may_fail(term: Term) -> bool:
    if not isinstance(term, Op) or term.operator not in DIVISIONS:
        return False
    return not isinstance(term.args[1], int) or term.args[1] == 0


def _fits(scope: Scope, term: Term, limits: tuple[int, int] | None) -> bool:
    if limits is None:
        return True
    if not is_condition(term):
        low, high = scope.bounds(value := number(scope, term))
        above = low >= limits[0] or scope.at_most(limits[0], value)
        if not (above and (high <= limits[1] or scope.at_most(value, limits[1]))):
            return False
    return not isinstance(term, Op) or all(
        _fits(inner, argument, limits) for inner, argument in arguments(scope, term)
    )
