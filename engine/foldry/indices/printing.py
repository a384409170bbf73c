"""Terms as text in either dialect, with only the parentheses that are needed."""

from collections.abc import Collection

from foldry.algebra.tree import COMPARISONS, Op, Operator, Term, is_condition, op
from foldry.indices.c_syntax import CONDITIONAL, LEVELS, OPERATORS, UNARY

_ATOM = UNARY + 1
_NOT = LEVELS["&&"] + 1
_C = {operator: (symbol, LEVELS[symbol]) for symbol, operator in OPERATORS.items()}
_DEFAULT: dict[Operator, tuple[str, int]] = {
    **{name: _C[name] for name in _C if name not in ("truncdiv", "truncmod")},
    **{name: (_C[name][0], LEVELS["<"]) for name in _C if name in COMPARISONS},
    "floordiv": ("//", LEVELS["/"]),
    "floormod": ("%", LEVELS["%"]),
    "and": ("and", LEVELS["&&"]),
    "or": ("or", LEVELS["||"]),
}
_ASSOCIATIVE = ("add", "and", "or")

Printed = tuple[str, int]
"""Text, and how tightly its outermost operator binds."""


def print_default(term: Term) -> str:
    return _default(term)[0]


def print_c(term: Term, spellings: Collection[str] = ()) -> str:
    """`spellings` are the original's: a line keeps to `select`, `>>` or `&` if it had them."""
    return _c(term, spellings)[0]


def is_power_of_two(term: Term) -> bool:
    return isinstance(term, int) and term > 0 and term.bit_count() == 1


def _default(term: Term, *, tested: bool = False) -> Printed:
    if not isinstance(term, Op):
        return str(term), _ATOM
    name, args = term.operator, term.args
    logical = name in ("and", "or")
    if logical and not tested:  # Between numbers, they would yield one of them.
        args = tuple(arg if is_condition(arg) else op("ne", arg, 0) for arg in args)
    parts = [
        _default(arg, tested=(logical and tested) or (name in ("not", "select") and not n))
        for n, arg in enumerate(args)
    ]
    if name == "neg":
        return "-" + _within(parts[0], UNARY), UNARY
    if name == "not":
        return "not " + _within(parts[0], _NOT), _NOT
    if name not in _DEFAULT:
        return _call(name, parts)
    symbol, level = _DEFAULT[name]
    if name in COMPARISONS:  # Side by side, they would form a chain.
        parts[0] = _within(parts[0], level + 1), _ATOM
    return _infix(symbol, level, parts, associative=name in _ASSOCIATIVE)


def _c(term: Term, spellings: Collection[str]) -> Printed:
    if not isinstance(term, Op):
        return str(int(term) if isinstance(term, int) else term), _ATOM
    name, last = term.operator, term.args[-1]
    parts = [_c(arg, spellings) for arg in term.args]
    if name in ("neg", "not"):
        operand = _within(parts[0], UNARY)
        return ("!" if name == "not" else "- " if operand[0] == "-" else "-") + operand, UNARY
    if name == "select" and "select" not in spellings:
        condition = _within(parts[0], CONDITIONAL + 1)
        return f"{condition} ? {parts[1][0]} : {parts[2][0]}", CONDITIONAL
    if isinstance(last, int) and is_power_of_two(last):
        if name == "floordiv" and ">>" in spellings:
            return _infix(">>", LEVELS[">>"], [parts[0], (str(last.bit_length() - 1), _ATOM)])
        if name == "floormod" and "&" in spellings:
            return _infix("&", LEVELS["&"], [parts[0], (str(last - 1), _ATOM)])
    if name not in _C:
        return _call(name, parts)
    return _infix(*_C[name], parts, associative=name in _ASSOCIATIVE)


def _infix(symbol: str, level: int, parts: list[Printed], *, associative: bool = False) -> Printed:
    left, right = _within(parts[0], level), _within(parts[1], level + (not associative))
    return f"{left} {symbol} {right}", level


def _call(name: str, parts: list[Printed]) -> Printed:
    return f"{name}({', '.join(text for text, _ in parts)})", _ATOM


def _within(printed: Printed, level: int) -> str:
    text, own = printed
    return text if own >= level else f"({text})"
