"""What `--json` prints for one job, or for a command that failed as a whole."""

from typing import Literal

from foldry_schemas.base import Document
from foldry_schemas.problem import Problem
from foldry_schemas.report import Report


class Outcome(Document):
    status: Literal["succeeded", "failed"]
    files: list[str] = []  # noqa: RUF012
    """What was written, the model first."""
    job: str | None = None
    """Its id on the server."""
    cached: bool = False
    report: Report | None = None
    error: Problem | None = None
