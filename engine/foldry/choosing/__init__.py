"""Decides between the variants of a rewrite by timing them."""

from foldry.choosing.chooser import Chooser

__all__ = ["Chooser"]
