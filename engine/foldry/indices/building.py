"""What the parsers of both dialects share: names, functions, limits and complaints."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce

from foldry.algebra.tree import Op, Operator, Term, evaluate, is_condition, op, operator_count
from foldry_schemas.errors import ErrorCode

MAX_CHARACTERS = 50_000
MAX_OPERATORS = 5_000
MAX_DEPTH = 200
MAX_BITS = 256

_FUNCTIONS: dict[str, tuple[Operator, int]] = {
    "floordiv": ("floordiv", 2),
    "floormod": ("floormod", 2),
    "truncdiv": ("truncdiv", 2),
    "truncmod": ("truncmod", 2),
    "select": ("select", 3),
    "if_then_else": ("select", 3),
}


class ExpressionError(Exception):
    """What is wrong with an expression, and where, counted from 0."""

    def __init__(self, complaint: str, at: int = 0, code: ErrorCode = "invalid-model") -> None:
        super().__init__(complaint)
        self.at = at
        self.code: ErrorCode = code


def beyond_limit(excess: str, at: int = 0) -> ExpressionError:
    return ExpressionError(f"{excess}. Split the expression", at, "limit-exceeded")


def too_deep(at: int = 0) -> ExpressionError:
    return beyond_limit(f"operators are nested or chained more than {MAX_DEPTH} deep", at)


@dataclass(frozen=True)
class Parsed:
    term: Term
    operators: int
    """As written: the term needs more for a chain of comparisons, say."""
    spellings: frozenset[str]
    """The functions and bit operators in the text, which the result may use too."""


class Builder:
    """Makes the terms of one expression. A parser keeps `at` on what it is reading."""

    def __init__(self, names: Collection[str]) -> None:
        self.at = 0
        self._names = names
        self._depths: dict[int, tuple[Op, int]] = {}
        self._unwritten = 0
        self._spellings: set[str] = set()

    def finish(self, term: Term) -> Parsed:
        return Parsed(term, operator_count(term) - self._unwritten, frozenset(self._spellings))

    def error(self, complaint: str) -> ExpressionError:
        return ExpressionError(complaint, self.at)

    def variable(self, name: str) -> Term:
        if name not in self._names:
            raise self.error(f'{name!r} is not in "vars". Add it, with its bounds or null')
        return name

    def number(self, value: int) -> Term:
        if value.bit_length() > MAX_BITS:
            raise beyond_limit(f"a number has more than {MAX_BITS} bits", self.at)
        return value

    def apply(self, operator: Operator, *args: Term) -> Term:
        if operator == "neg" and isinstance(args[0], int):
            return -args[0]
        term = op(operator, *args)
        depth = 1 + max(self._depths[id(arg)][1] if isinstance(arg, Op) else 0 for arg in args)
        if depth > MAX_DEPTH:
            raise too_deep(self.at)
        if term.size > MAX_OPERATORS:
            raise beyond_limit(f"there are more than {MAX_OPERATORS:,} operators", self.at)
        self._depths[id(term)] = term, depth
        return term

    def again(self, term: Term) -> Term:
        """A second use of a term that is written once."""
        self._unwritten += operator_count(term)
        return term

    def call(self, name: str, args: Sequence[Term]) -> Term:
        self._spellings.add(name)
        if name in ("min", "max") and len(args) >= 2:
            return reduce(lambda a, b: self.apply("min" if name == "min" else "max", a, b), args)
        if name == "abs" and len(args) == 1:
            return self.apply("max", args[0], self.apply("neg", self.again(args[0])))
        if name in _FUNCTIONS and len(args) == _FUNCTIONS[name][1]:
            return self.apply(_FUNCTIONS[name][0], *args)
        raise self.error(
            f"there is no function {name!r} of {len(args)} arguments. Use min, max, abs(a), "
            "select(c, a, b), or floordiv, floormod, truncdiv or truncmod of (a, b)"
        )

    def bits(self, symbol: str, a: Term, b: Term) -> Term:
        """The shifts and masks that compilers write for arithmetic with powers of two."""
        if symbol in ("&", "|") and is_condition(a) and is_condition(b):
            return self.apply("and" if symbol == "&" else "or", a, b)
        if symbol in ("|", "^"):
            raise self.error(f"{symbol} on bits is not arithmetic. Give its operands a line each")
        self._spellings.add(symbol)
        a, b = self._computed(a), self._computed(b)
        if symbol == "&":
            return self._masked(a, b) if isinstance(b, int) else self._masked(b, a)
        if not isinstance(b, int) or not 0 <= b < MAX_BITS:
            raise self.error(f"{symbol} needs a number from 0 to {MAX_BITS - 1} on its right")
        return self.apply("mul" if symbol == "<<" else "floordiv", a, 1 << b)

    def inverted(self, term: Term) -> Term:
        return self.apply("sub", -1, term)

    def _computed(self, term: Term) -> Term:
        """The term as a number, if it has no variables."""
        with suppress(KeyError, ZeroDivisionError):
            value = self.number(evaluate(term, {}))
            self._unwritten -= operator_count(term)
            return value
        return term

    def _masked(self, term: Term, mask: Term) -> Term:
        """A run of ones keeps what lies between two powers of two. A negative mask has no end."""
        if not isinstance(mask, int) or (end := mask + (unit := mask & -mask or 1)) & (end - 1):
            raise self.error("& needs a number whose set bits are adjacent, such as 7, 56 or ~31")
        kept = self.apply("floormod", term, end) if end else term
        if unit == 1:
            self._unwritten -= not end
            return kept
        self._spellings.add(">>")
        self._unwritten += 2 if end else 1
        return self.apply("mul", self.apply("floordiv", kept, unit), unit)

    def wrapped(self, term: Term, bits: int, *, signed: bool) -> Term:
        """The value that a cast to a type of this size leaves."""
        self._unwritten += 3 if signed else 1
        if not signed:
            return self.apply("floormod", term, 1 << bits)
        half = 1 << (bits - 1)
        shifted = self.apply("floormod", self.apply("add", term, half), 1 << bits)
        return self.apply("sub", shifted, half)
