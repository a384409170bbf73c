"""Everything besides the model and the options that decides a result's bytes."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, model_validator

from foldry_schemas.base import Document
from foldry_schemas.errors import FoldryError


class Place(Document):
    """A rule, and the tensor at which it applies."""

    rule: str
    at: str


class Decision(Place):
    variant: str | None
    """None where the graph is left as it is."""


class Plan(Document):
    """What a job found out by checking and timing, so that another can repeat it without."""

    model_config = ConfigDict(extra="forbid")

    version: Literal[1] = 1
    decisions: list[Decision] = []
    left_out: list[Place] = []
    """Rewrites that failed the check."""
    disabled: list[str] = []
    """Rules that failed the check repeatedly, or made the model slower."""
    frozen: list[str] = []
    """Results of nodes that could not be checked."""
    untied: list[str] = []
    """Names of input dimensions that the samples showed to be unequal."""
    lowered: dict[str, str] = {}
    """The variant of each layer that has lower precision."""

    @model_validator(mode="before")
    @classmethod
    def _from_a_report(cls, given: Any) -> Any:
        """A whole report stands for its plan."""
        return given["plan"] if isinstance(given, Mapping) and "plan" in given else given


def read_plan(path: Path) -> Plan:
    """The plan in a report's file."""
    try:
        return Plan.model_validate(json.loads(path.read_bytes()))
    except OSError as error:
        cause = error.strerror
    except ValueError:
        cause = "it is not a report in JSON, as `--report R.json` writes"
    raise FoldryError("invalid-options", f"Cannot read a plan from {path.name!r}: {cause}.")
