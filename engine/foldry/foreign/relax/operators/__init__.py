"""Relax's operators in ONNX's. Each function takes Relax's own arguments, with its defaults."""

from foldry.foreign.relax.operators import arithmetic, movement, neural, norms  # noqa: F401
from foldry.foreign.relax.operators.table import OPERATORS, WHOLE

__all__ = ["OPERATORS", "WHOLE"]
