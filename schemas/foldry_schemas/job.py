"""A job, as its caller sees it."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from foldry_schemas.base import Document
from foldry_schemas.problem import Problem
from foldry_schemas.progress import Progress
from foldry_schemas.report import Report

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class Artifact(Document):
    """The file that a job's result is downloaded as."""

    name: str
    size_bytes: int
    members: list[str] = Field(default=[])
    """The result's files, where there are several and the artifact is a zip of them."""


class Job(Document):
    """One model on its way through the service."""

    id: str
    status: Status
    created_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None
    progress: list[Progress] = Field(default=[])
    """Each step so far, oldest first."""
    report: Report | None = None
    """Set once the job has succeeded."""
    artifact: Artifact | None = None
    """Set once the job has succeeded."""
    error: Problem | None = None
    """Set once the job has failed or was cancelled."""

    @property
    def finished(self) -> bool:
        return self.finished_at is not None
