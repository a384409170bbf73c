"""What a rule is.

A rule looks at one node and, without changing the graph, returns what should replace that node's
results: new values made with the builder, or existing ones. To refuse, it raises.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, TypeVar

import onnx_ir as ir

from foldry_schemas.options import Options

if TYPE_CHECKING:
    from foldry.rewriting.builder import Builder

Replacement = ir.Value | Sequence[ir.Value | None] | Mapping[ir.Value, ir.Value]
"""For the first output; for each output (None if it is unread); or for any values of the graph."""
Rewrite = Callable[[ir.Node, "Builder"], Replacement]
_R = TypeVar("_R", bound=Rewrite)


class NoMatch(Exception):
    """The rule's pattern is not here."""


class NearMiss(NoMatch):
    """The pattern is here, but the rule cannot apply. The report shows the reason."""


class Undecided(Exception):
    """The rule applies, but only timing can tell whether it pays, or which variant does."""

    def __init__(self, variants: tuple[str, ...], untimed: str | None) -> None:
        self.variants, self.untimed = variants, untimed


class Phase(IntEnum):
    """Phases run in order, so that rules cannot undo each other. Folding goes on throughout."""

    FOLD = 0
    RECURRENCE = 1
    PRUNE = 2
    FUSE = 3
    RESTRUCTURE = 4
    PACK = 5
    CHOOSE = 6
    LOWER = 7


_PHASE_OF_FAMILY = {
    "fold": Phase.FOLD,
    "prune": Phase.PRUNE,
    "fuse": Phase.FUSE,
    "recurrence": Phase.RECURRENCE,
    "attention": Phase.RESTRUCTURE,
    "product": Phase.RESTRUCTURE,
    "padding": Phase.PACK,
    "conv": Phase.CHOOSE,
    "decompose": Phase.LOWER,
}


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    rewrite: Rewrite
    on: frozenset[str] | None
    """The operators that it is tried on; None for all."""
    when: Callable[[ir.Node], object] | None
    """A quick test that spares most nodes an attempt, for a rule on many operators."""
    phase: Phase
    asked_by: Callable[[Options], bool] | None
    """For a rule that runs only on request: whether these options request it."""
    local: bool
    """Whether a node that did not match need not be tried again until its operands change."""
    essential: bool
    """Whether other rules depend on it, so that it runs whichever passes are named."""

    @property
    def family(self) -> str:
        return self.name.partition(".")[0]

    @property
    def summary(self) -> str:
        return " ".join((self.rewrite.__doc__ or "").split("\n\n")[0].split())


RULES: dict[str, Rule] = {}


def rule(
    name: str,
    on: str | Iterable[str] | None = None,
    *,
    when: Callable[[ir.Node], object] | None = None,
    phase: Phase | None = None,
    asked_by: Callable[[Options], bool] | None = None,
    local: bool = True,
    essential: bool = False,
) -> Callable[[_R], _R]:
    """Register a rule as `family.name`. Its docstring's first paragraph is its summary."""

    def register(rewrite: _R) -> _R:
        operators = None if on is None else frozenset([on] if isinstance(on, str) else on)
        runs_in = _PHASE_OF_FAMILY[name.partition(".")[0]] if phase is None else phase
        RULES[name] = Rule(name, rewrite, operators, when, runs_in, asked_by, local, essential)
        return rewrite

    return register
