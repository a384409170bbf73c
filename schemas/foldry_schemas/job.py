"""A job, as its caller sees it."""

from datetime import datetime
from typing import Generic, Literal, TypeVar

from pydantic import Field

from foldry_schemas.base import Document
from foldry_schemas.options import Device
from foldry_schemas.order import Order
from foldry_schemas.problem import Problem
from foldry_schemas.progress import Progress, Stage
from foldry_schemas.report import Report, Speedup, Verdict

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
_Item = TypeVar("_Item")


class Artifact(Document):
    """The file that a job's result is downloaded as."""

    name: str
    size_bytes: int
    members: list[str] = Field(default=[])
    """The result's files, where there are several and the artifact is a zip of them."""


class _JobHead(Document):
    id: str
    status: Status
    created_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None
    batch: str | None = None
    """The id of its batch."""
    folder: str = ""
    """Where its result goes among those of its batch."""
    cached: bool = False
    """Whether the outcome is that of an identical job."""
    artifact: Artifact | None = None
    """Set once the job has succeeded."""
    error: Problem | None = None
    """Set once the job has failed or was cancelled."""

    @property
    def finished(self) -> bool:
        return self.finished_at is not None


class JobSummary(_JobHead):
    """A job in a list."""

    model: str
    device: Device
    stage: Stage | None = None
    """Set while the job runs."""
    verdict: Verdict | None = None
    max_error: float | None = None
    speedup: Speedup | None = None
    before_ms: float | None = None
    after_ms: float | None = None


class Job(_JobHead):
    """One model on its way through the service."""

    order: Order
    notice: str | None = None
    """Why a queued job cannot start, and the way out."""
    progress: list[Progress] = Field(default=[])
    """Each step so far, oldest first."""
    report: Report | None = None
    """Set once the job has succeeded."""

    def summary(self) -> JobSummary:
        head = {name: getattr(self, name) for name in _JobHead.model_fields}
        brief = JobSummary(**head, model=self.order.model.name, device=self.order.options.device)
        if self.status == "running" and self.progress:
            brief.stage = self.progress[-1].stage
        if self.report:
            brief.verdict, brief.max_error = self.report.check.verdict, self.report.check.max_error
            if timing := self.report.timing:
                brief.speedup = timing.speedup
                brief.before_ms, brief.after_ms = timing.before.median_ms, timing.after.median_ms
        return brief


class Page(Document, Generic[_Item]):
    """A part of a list, newest first."""

    items: list[_Item]
    total: int
    """The length of the whole list."""
    next: str | None = None
    """The `cursor` that gives the following page."""
