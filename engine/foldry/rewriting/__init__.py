"""The machinery that rules are written in. `foldry.rewriting.driver` applies them."""

from foldry.rewriting.builder import Builder
from foldry.rewriting.match import (
    either_order,
    expect,
    first_match,
    is_dequantized,
    is_private,
    made_by,
    producer,
    reader,
    require,
    require_private,
    require_replaceable,
    require_unshared,
)
from foldry.rewriting.rule import NearMiss, NoMatch, Phase, rule

__all__ = [
    "Builder",
    "NearMiss",
    "NoMatch",
    "Phase",
    "either_order",
    "expect",
    "first_match",
    "is_dequantized",
    "is_private",
    "made_by",
    "producer",
    "reader",
    "require",
    "require_private",
    "require_replaceable",
    "require_unshared",
    "rule",
]
