"""Exact integer arithmetic on symbols with bounds."""

from foldry.algebra.bounds import at_most, bounds
from foldry.algebra.operations import (
    exact_quotient,
    floordiv,
    floormod,
    maximum,
    minimum,
    substitute,
)
from foldry.algebra.polynomial import Call, Expr, Int, Var, symbol, variables

__all__ = [
    "Call",
    "Expr",
    "Int",
    "Var",
    "at_most",
    "bounds",
    "exact_quotient",
    "floordiv",
    "floormod",
    "maximum",
    "minimum",
    "substitute",
    "symbol",
    "variables",
]
