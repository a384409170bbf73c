"""How fast two models are, side by side."""

from foldry.timing.measure import measure, speedup_of
from foldry.timing.race import Race, race

__all__ = ["Race", "measure", "race", "speedup_of"]
