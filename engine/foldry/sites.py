"""What a run of the rules did, and what it declined to do."""

from dataclasses import dataclass, field
from typing import NamedTuple

from foldry_schemas.drawing import Drawing
from foldry_schemas.report import AppliedRule, Refusal

_EXAMPLES = 5


class Site(NamedTuple):
    """One rewrite: a rule, and the tensor at which it applied. Stable from run to run."""

    rule: str
    at: str


@dataclass
class Log:
    applied: list[Site] = field(default_factory=list)
    near_misses: dict[Site, str] = field(default_factory=dict)
    decisions: dict[Site, str | None] = field(default_factory=dict)
    """The variant taken wherever a rule offered a choice."""
    faults: dict[Site, str] = field(default_factory=dict)
    """Rules that raised an error of their own, and were left out there."""
    drawings: dict[str, Drawing] = field(default_factory=dict)
    """By rule."""


def count_applied(log: Log) -> list[AppliedRule]:
    by_rule: dict[str, list[str]] = {}
    for site in log.applied:
        by_rule.setdefault(site.rule, []).append(site.at)
    return [
        AppliedRule(rule=rule, count=len(at), at=at[:_EXAMPLES], drawing=log.drawings.get(rule))
        for rule, at in by_rule.items()
    ]


def count_refused(reasons: dict[Site, str]) -> list[Refusal]:
    grouped: dict[tuple[str, str], list[str]] = {}
    for site, reason in reasons.items():
        grouped.setdefault((site.rule, reason), []).append(site.at)
    return [
        Refusal(rule=rule, reason=reason, count=len(at), at=at[:_EXAMPLES])
        for (rule, reason), at in grouped.items()
    ]
