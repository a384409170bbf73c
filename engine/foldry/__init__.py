"""Foldry's engine: `optimize` rewrites a model, checks it and measures what that gained."""

from typing import TYPE_CHECKING

from foldry.startup import lazy_exports
from foldry_schemas.errors import FoldryError

if TYPE_CHECKING:
    from foldry.job import optimize
    from foldry.result import Result
else:
    __getattr__ = lazy_exports(__name__, {"optimize": "job", "Result": "result"})

__all__ = ["FoldryError", "Result", "optimize"]
