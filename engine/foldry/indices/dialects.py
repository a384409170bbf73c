"""Reading an expression in its line's dialect, and writing its shorter form in the same."""

import re

from foldry.algebra.simplify import simplify
from foldry.algebra.tree import Op, Term, op
from foldry.indices.building import MAX_CHARACTERS, Parsed, beyond_limit, too_deep
from foldry.indices.c_syntax import CAST, parse_c
from foldry.indices.check import Bounds
from foldry.indices.default_syntax import parse_default
from foldry.indices.printing import is_power_of_two, print_c, print_default

_ONLY_C = re.compile(
    rf"(?<!/)/(?!/)|&&|\|\||!(?!=)|\?|::|\b(?:0[xX]\w*|\d+)[uUlL]+\b|\b(?:true|false)\b|{CAST}"
)
_DOTTED = re.compile(r"\w\.[^\W\d]")
_ONLY_DEFAULT = re.compile(r"//|\b(?:and|or|not|if|truncdiv|truncmod)\b")


def readings(text: str, names: Bounds, dialect: str | None) -> list[Parsed]:
    """What the text means: two things where it uses C's spelling without saying so."""
    if len(text) > MAX_CHARACTERS:
        raise beyond_limit(f"there are more than {MAX_CHARACTERS:,} characters")
    text = re.sub(r"\s", " ", text)
    try:
        if dialect == "c":
            return [parse_c(text, names)]
        dotted = dialect is None and _DOTTED.search(text) and not _ONLY_DEFAULT.search(text)
        if _ONLY_C.search(text):
            flooring = parse_c(text, names, declared=False, flooring=True)
            return [flooring, parse_c(text, names, declared=False)]
        return [parse_default(text, names), *([parse_c(text, names)] if dotted else [])]
    except RecursionError:
        raise too_deep() from None


def written(term: Term, original: Parsed, bounds: Bounds, dialect: str | None) -> str | None:
    """The term as text; None if C would need a function that the original does without."""
    if dialect != "c":
        return print_default(term)
    text = print_c(_truncating(term, original, bounds), original.spellings)
    return text if {*re.findall(r"(floor\w+)\(", text)} <= original.spellings else None


def has_no_negative_operand(division: Op, bounds: Bounds) -> bool:
    return all(simplify(op("ge", operand, 0), bounds) == 1 for operand in division.args)


def _truncating(term: Term, original: Parsed, bounds: Bounds) -> Term:
    """With C's own division wherever it equals the flooring one."""
    if not isinstance(term, Op):
        return term
    name, args = term.operator, (_truncating(arg, original, bounds) for arg in term.args)
    if name in ("floordiv", "floormod"):
        symbol = ">>" if name == "floordiv" else "&"
        as_bits = symbol in original.spellings and is_power_of_two(term.args[1])
        if not as_bits and has_no_negative_operand(term, bounds):
            name = "truncdiv" if name == "floordiv" else "truncmod"
    return op(name, *args)
