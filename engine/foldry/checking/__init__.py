"""Whether a rewritten model computes what the original does."""

from foldry.checking.checker import Checker
from foldry.checking.timing_feeds import timing_feeds

__all__ = ["Checker", "timing_feeds"]
