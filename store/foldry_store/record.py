"""What is stored about a job.

queued --start--> running --end--> succeeded | failed
   ^--wait_again----'

Any job that has not ended can be cancelled, or end with the outcome of an identical one.
"""

import math
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Literal, Self

from foldry_schemas.base import Document
from foldry_schemas.job import Artifact, Job
from foldry_schemas.order import Order
from foldry_schemas.problem import Problem
from foldry_schemas.report import Report
from foldry_store import keys
from foldry_store.names import digest, new_id

_AHEAD_OF_ALL = -1


class Success(Document):
    report: Report
    artifact: Artifact


class Record(Document):
    version: Literal[1] = 1
    """The version of this format."""
    job: Job
    owner: str
    fingerprint: str
    """The same for identical jobs of one owner."""
    blobs: dict[str, str]
    """Where each of the order's files is, by its hash."""
    result_blob: str | None = None
    request: str | None = None
    """Stands for the caller's idempotency key."""
    rank: int = 0
    """The lowest goes first. The nth job of a batch has rank n, so batches hold nobody up."""
    parked: bool = False
    attempt: int = 0
    """Only the newest attempt's outcome counts, as a worker that was given up may come back."""
    losses: int = 0
    """How many attempts ended with their worker gone."""
    host: str = ""
    kind: str = ""
    """Stands for the hardware and the software that did the job."""

    @classmethod
    def of(cls, owner: str, order: Order, blobs: dict[str, str]) -> Self:
        return cls(
            job=Job(id=new_id(), status="queued", created_at=datetime.now(UTC), order=order),
            owner=owner,
            fingerprint=_fingerprint(owner, order),
            blobs={file.sha256: blobs[file.sha256] for file in order.files},
        )

    @property
    def device(self) -> str:
        return self.job.order.options.device

    @property
    def is_timed(self) -> bool:
        return not self.job.order.options.no_benchmark

    @property
    def needed_blobs(self) -> list[str]:
        return [*self.blobs.values(), *filter(None, [self.result_blob])]

    def indexes(self) -> dict[str, float]:
        """The sorted sets that hold this job now, with its score in each."""
        job = self.job
        scopes = [scope(self.owner), scope(self.owner, model=job.order.model.sha256)]
        scopes += [scope(self.owner, batch=job.batch)] if job.batch else []
        found = {keys.jobs(each, job.status, self.device): 0.0 for each in scopes}
        found |= {keys.holders(blob): math.inf for blob in self.needed_blobs}
        if self.request:
            found[keys.request(self.request)] = 0
        if job.finished_at is None:
            found[keys.twins(self.fingerprint, job.status)] = 0
        elif not job.batch:
            found[keys.ENDED] = job.finished_at.timestamp()
        if job.status == "queued":
            found[keys.PARKED if self.parked else keys.line(self.device)] = self.rank
        elif job.status == "running":
            found |= {keys.RUNNING: 0, keys.host(self.host): int(self.is_timed)}
        elif job.status == "succeeded":
            found[keys.results(self.fingerprint, self.kind)] = 0
        return found

    def is_running(self, attempt: int) -> bool:
        return self.job.status == "running" and self.attempt == attempt

    def start(self, host: str, kind: str) -> None:
        self.attempt += 1
        self.host, self.kind = host, kind
        self.job.status, self.job.started_at = "running", datetime.now(UTC)

    def wait_again(self) -> None:
        self.rank = _AHEAD_OF_ALL
        self.job.status, self.job.started_at = "queued", None

    def succeed(self, success: Success, blob: str) -> None:
        job, self.result_blob = self.job, blob
        job.status, job.finished_at = "succeeded", datetime.now(UTC)
        job.report, job.artifact = success.report, success.artifact

    def fail(self, problem: Problem) -> None:
        job = self.job
        job.status = "cancelled" if problem.code == "cancelled" else "failed"
        job.finished_at, job.error = datetime.now(UTC), problem


def scope(owner: str, *, batch: str | None = None, model: str | None = None) -> str:
    """Names a list of jobs: all of an owner's, those of a batch, or those on a model."""
    return f"{owner}:{batch or model or 'all'}"


def _fingerprint(owner: str, order: Order) -> str:
    return digest(
        owner,
        order.model.sha256,
        PurePosixPath(order.model.name).suffix,
        {file.name: file.sha256 for file in order.data},
        [file.sha256 for file in order.inputs],
        order.options.model_dump(mode="json", exclude_defaults=True),
    )
