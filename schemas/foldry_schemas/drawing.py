"""A small picture of a rewrite."""

from typing import Literal

from foldry_schemas.base import Document


class Box(Document):
    kind: Literal["operator", "input", "constant", "result", "more"]
    """`more` stands for the operators that are left out."""
    label: str
    reads: list[int] = []
    """Positions of other boxes."""


class Drawing(Document):
    """A region of the graph, before and after a rule."""

    summary: str
    """What the rule does."""
    before: list[Box]
    after: list[Box]
