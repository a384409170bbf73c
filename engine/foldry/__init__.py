"""Foldry's engine: `optimize` rewrites a model, checks it and measures what that gained."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from foldry.startup import import_graph_library
from foldry_schemas.errors import FoldryError

if TYPE_CHECKING:
    from foldry.job import optimize
    from foldry.result import Result

__all__ = ["FoldryError", "Result", "optimize"]
_HOMES = {"optimize": "foldry.job", "Result": "foldry.result"}


def __getattr__(name: str) -> Any:
    """Import the rules only for those who run them."""
    if name not in _HOMES:
        raise AttributeError(f"module 'foldry' has no attribute {name!r}")
    import_graph_library()
    return getattr(import_module(_HOMES[name]), name)
