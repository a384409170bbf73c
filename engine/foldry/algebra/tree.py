"""Integer expressions as they are written: a tree of operators over numbers and names."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

Operator: TypeAlias = Literal[
    "add", "sub", "mul", "neg", "floordiv", "floormod", "truncdiv", "truncmod", "min", "max",
    "select", "lt", "le", "gt", "ge", "eq", "ne", "and", "or", "not",
]  # fmt: skip

COMPARISONS = frozenset({"lt", "le", "gt", "ge", "eq", "ne"})
CONNECTIVES = frozenset({"and", "or", "not"})
DIVISIONS = frozenset({"floordiv", "floormod", "truncdiv", "truncmod"})


@dataclass(frozen=True, slots=True)
class Op:
    """An operator with its arguments: one for `neg` and `not`, three for `select`, else two.

    `select`, `and` and `or` evaluate only the arguments they need. As a number a truth value
    is 0 or 1, and as a condition a number is true unless it is 0.
    """

    operator: Operator
    args: tuple[Term, ...]
    size: int = field(init=False, repr=False, compare=False)
    _hash: int = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", 1 + sum(map(operator_count, self.args)))
        object.__setattr__(self, "_hash", hash((self.operator, self.args)))

    def __hash__(self) -> int:
        return self._hash


# A number, a truth value, the name of an integer variable, or an operator.
Term: TypeAlias = int | bool | str | Op


def op(name: Operator, *args: Term) -> Op:
    return Op(name, args)


def operator_count(term: Term) -> int:
    """How many operators the written expression has; a negative number has none."""
    return term.size if isinstance(term, Op) else 0


def is_condition(term: Term) -> bool:
    """Whether the term is a truth value rather than a number."""
    if not isinstance(term, Op):
        return isinstance(term, bool)
    if term.operator == "select":
        return all(map(is_condition, term.args[1:]))
    return term.operator in COMPARISONS or term.operator in CONNECTIVES


def subterms(term: Term) -> Iterator[Term]:
    """The term and everything in it, each once."""
    seen, waiting = {term}, [term]
    while waiting:
        yield (current := waiting.pop())
        if isinstance(current, Op):
            fresh = [arg for arg in dict.fromkeys(current.args) if arg not in seen]
            seen.update(fresh)
            waiting += fresh


def replace_argument(term: Op, index: int, argument: Term) -> Op:
    return Op(term.operator, (*term.args[:index], argument, *term.args[index + 1 :]))


def evaluate(term: Term, values: Mapping[str, int]) -> int:
    """The term's value. Raises ZeroDivisionError where it has none."""
    match term:
        case str():
            return values[term]
        case int():
            return term
        case Op("select", (condition, then, otherwise)):
            return evaluate(then if evaluate(condition, values) else otherwise, values)
        case Op("and" | "or"):
            combine = all if term.operator == "and" else any
            return combine(evaluate(arg, values) for arg in term.args)
    return STRICT[term.operator](*(evaluate(arg, values) for arg in term.args))


def _truncdiv(a: int, b: int) -> int:
    return a // b if (a < 0) == (b < 0) else -(-a // b)


STRICT: dict[Operator, Callable[..., int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "floordiv": operator.floordiv,
    "floormod": operator.mod,
    "truncdiv": _truncdiv,
    "truncmod": lambda a, b: a - _truncdiv(a, b) * b,
    "min": min,
    "max": max,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "eq": operator.eq,
    "ne": operator.ne,
    "not": operator.not_,
}
