"""Files with one JSON object to a line, of which only `expr` is ever rewritten."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from foldry.formats.errors import UnreadableError
from foldry.indices.building import MAX_BITS, ExpressionError, Parsed
from foldry.indices.check import Bounds
from foldry.indices.dialects import readings
from foldry_schemas.errors import ErrorCode

MAX_VARIABLES = 1000
_DIALECTS = (None, "python", "c")
_BEFORE_A_VALUE = re.compile(r"\s*[{:,]\s*")
_EXAMPLE = '{"vars": {"i": [0, 7], "n": null}, "expr": "i % 8 + n"}'


@dataclass(frozen=True)
class Line:
    number: int
    text: str
    bounds: Bounds
    dialect: str | None
    readings: list[Parsed]

    def with_expression(self, expression: str) -> str:
        """The line with another `expr`, and every other character as it was."""
        start, end = [span for key, span in _members(self.text) if key == "expr"][-1]
        return self.text[:start] + json.dumps(expression, ensure_ascii=False) + self.text[end:]


def complaint(number: int, fault: str, code: ErrorCode = "invalid-model") -> UnreadableError:
    return UnreadableError(f"has an error in line {number}{fault}.", code)


def read_line(number: int, text: str) -> Line:
    case = _object(number, text)
    expression, dialect = case.get("expr"), case.get("dialect")
    if not isinstance(expression, str):
        raise complaint(number, f': "expr" must be a string, as in {_EXAMPLE}')
    if dialect not in _DIALECTS:
        raise complaint(number, ': "dialect" must be "c" or "python", or be left out')
    bounds = _bounds(number, case.get("vars"))
    try:
        return Line(number, text, bounds, dialect, readings(expression, bounds, dialect))
    except ExpressionError as error:
        raise complaint(number, f', column {error.at + 1} of "expr": {error}', error.code) from None


def _object(number: int, text: str) -> dict[str, Any]:
    try:
        case = json.loads(text)
    except json.JSONDecodeError as error:
        fault = f", column {error.pos + 1}: {error.msg}. Write one JSON object to a line"
        raise complaint(number, fault) from None
    except (RecursionError, ValueError):
        fault = ": its JSON is nested too deeply or has too long a number. Simplify it"
        raise complaint(number, fault, "limit-exceeded") from None
    if not isinstance(case, dict):
        raise complaint(number, f": it must be an object, such as {_EXAMPLE}")
    return case


def _bounds(number: int, given: object) -> Bounds:
    if not isinstance(given, dict | None):
        raise complaint(number, f': "vars" must be an object, as in {_EXAMPLE}')
    if len(given or ()) > MAX_VARIABLES:
        fault = f": it has more than {MAX_VARIABLES:,} variables. Split the expression"
        raise complaint(number, fault, "limit-exceeded")
    bounds = {}
    for name, limits in (given or {}).items():
        match [None, None] if limits is None else limits:
            case [low, high] if _is_bound(low) and _is_bound(high):
                if low is not None and high is not None and low > high:
                    raise complaint(number, f": {name!r} has no values. Give the low bound first")
                bounds[name] = low, high
            case _:
                wanted = f"[low, high], each an integer of up to {MAX_BITS} bits or null"
                raise complaint(number, f": the bounds of {name!r} must be {wanted}")
    return bounds


def _is_bound(value: object) -> bool:
    return value is None or (type(value) is int and value.bit_length() <= MAX_BITS)


def _members(text: str) -> Iterator[tuple[str, tuple[int, int]]]:
    """The keys of a valid JSON object, each with the place of its value."""
    decode, end = json.JSONDecoder().raw_decode, 0
    while opening := _BEFORE_A_VALUE.match(text, end):
        key, end = decode(text, opening.end())
        colon = _BEFORE_A_VALUE.match(text, end)
        assert colon is not None
        _, end = decode(text, colon.end())
        yield key, (colon.end(), end)
