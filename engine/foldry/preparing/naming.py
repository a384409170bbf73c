"""Finds the tensors that options name, and lists tensors in messages."""

from collections.abc import Iterable
from difflib import get_close_matches

import onnx_ir as ir

from foldry_schemas.errors import FoldryError

_MOST_LISTED = 12


def quoted(values: Iterable[ir.Value]) -> str:
    names = [repr(value.name) for value in values]
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more or "none"


def named(name: str, values: Iterable[ir.Value], mistake: str) -> ir.Value:
    """The value of that name. Otherwise the error states the mistake, and the closest name."""
    by_name = {str(value.name): value for value in values}
    if name not in by_name:
        close = get_close_matches(name, by_name, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise FoldryError("invalid-options", mistake + hint)
    return by_name[name]
