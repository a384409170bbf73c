"""How an operator's translation is declared."""

from collections.abc import Callable
from typing import Any, TypeVar

import onnx_ir as ir

from foldry.graph.facts import front_axes, rank

_F = TypeVar("_F", bound=Callable[..., Any])

OPERATORS: dict[str, Callable[..., Any]] = {}
WHOLE: set[str] = set()
"""Operators that TVM has kernels for and ONNX lacks. No rule takes them apart."""


def translates(*names: str, whole: bool = False) -> Callable[[_F], _F]:
    def register(function: _F) -> _F:
        OPERATORS.update(dict.fromkeys(names, function))
        WHOLE.update(names if whole else ())
        return function

    return register


def listed(given: Any, count: int = 1) -> list[Any]:
    """A sequence as a list; a single item, `count` times."""
    items = [*given] if isinstance(given, tuple | list) else [given]
    return items * count if len(items) == 1 else items


def axes_of(x: ir.Value, given: Any) -> list[int]:
    """Counted from the front. None is all of them."""
    return [*range(rank(x))] if given is None else front_axes(listed(given), rank(x))
