"""The search for a shorter term: the canonical form, then rules, then guesses that are proved."""

from collections.abc import Iterator
from itertools import islice

from foldry.algebra.conditions import both, either, equal, negation
from foldry.algebra.guessing import guesses
from foldry.algebra.polynomial import offset
from foldry.algebra.reading import arguments, condition, number
from foldry.algebra.scope import Scope
from foldry.algebra.templates import rewrites
from foldry.algebra.tree import DIVISIONS, Op, Term, is_condition, operator_count, subterms
from foldry.algebra.writing import Writer

_LONGEST_TO_GUESS = 14
_MOST_DIVISIONS_TO_GUESS = 3
_MOST_GUESSES = 12
_PIECEWISE = frozenset({"min", "max", "select", "or", "eq", "ne"})


def improvements(scope: Scope, term: Term) -> Iterator[Term]:
    """Equal terms, none longer than the one before."""
    yield (term := _normalized(scope, term))
    while operator_count(shorter := _polished(scope, term)) < operator_count(term):
        yield shorter
        yield (term := _normalized(scope, shorter))


def _written(scope: Scope, term: Term) -> Term:
    if is_condition(term):
        return Writer(scope).condition(condition(scope, term))
    return Writer(scope).number(number(scope, term))


def _normalized(scope: Scope, term: Term) -> Term:
    written = _written(scope, term)
    if not isinstance(term, Op) or operator_count(written) < term.size:
        return written
    return Op(term.operator, tuple(_normalized(*argument) for argument in arguments(scope, term)))


def _polished(scope: Scope, term: Term) -> Term:
    """The term after a round of rules and guesses, from the leaves up."""
    if not isinstance(term, Op):
        return term
    parts = [part for part in subterms(term) if isinstance(part, Op)]
    irregular = scope.has_equations or any(_is_irregular(scope, part) for part in parts)
    if not irregular and all(part.operator != "and" for part in parts):
        return term
    scope.budget.spend(term.size)
    inner = arguments(scope, term) if irregular else ((scope, arg) for arg in term.args)
    term = Op(term.operator, tuple(_polished(*argument) for argument in inner))
    best = min([term, *_by_rules(scope, term)], key=operator_count)
    divisions = sum(part.operator in DIVISIONS for part in parts)
    if irregular and term.size <= _LONGEST_TO_GUESS and divisions <= _MOST_DIVISIONS_TO_GUESS:
        for guess in islice(guesses(scope, term), _MOST_GUESSES):
            if operator_count(guess) < operator_count(best) and _equivalent(scope, term, guess):
                return guess
    return best


def _by_rules(scope: Scope, term: Op) -> Iterator[Term]:
    for replacement, guard in rewrites(term):
        if is_condition(replacement) == is_condition(term) and condition(scope, guard) is True:
            yield _normalized(scope, replacement)


def _is_irregular(scope: Scope, term: Op) -> bool:
    """Whether equal expressions with this part may have different canonical forms."""
    match term:
        case Op("mul", factors):
            return not any(isinstance(factor, int) for factor in factors)
        case Op("truncdiv" | "truncmod", (numerator, _)) if (
            scope.bounds(number(scope, numerator))[0] < 0
        ):
            return True
        case Op(operator, (numerator, int(divisor))) if operator in DIVISIONS:
            is_shifted = operator_count(numerator) == 1 and offset(number(scope, numerator)) != 0
            return divisor < 0 or is_shifted
    return term.operator in _PIECEWISE or term.operator in DIVISIONS


def _equivalent(scope: Scope, a: Term, b: Term) -> bool:
    if not is_condition(a):
        return scope.proves(equal(number(scope, a), number(scope, b)))
    p, q = condition(scope, a), condition(scope, b)
    return p == q or scope.proves(both(either(negation(p), q), either(negation(q), p)))
