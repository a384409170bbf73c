"""Job records, and the only ways in which they change.

    queued --claim--> running --finish--> succeeded | failed
       ^----release----'  '--claim again, when its worker was lost

    queued | running --cancel--> cancelled

The queue delivers at least once, so two workers may hold the same job. Each claim therefore starts
a numbered attempt, and only the newest attempt of an unfinished job can change its record.
"""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Literal, cast

import redis
from redis.client import Pipeline

from foldry_schemas.base import Document
from foldry_schemas.job import Artifact, Job
from foldry_schemas.options import Options
from foldry_schemas.problem import Problem
from foldry_schemas.progress import Progress
from foldry_schemas.report import Report
from foldry_store import keys


class Order(Document):
    """What the caller asked for. Paths are relative to the job's upload folder."""

    model_files: list[str]
    inputs: list[str]
    options: Options
    result_name: str | None = None


class Success(Document):
    report: Report
    artifact: Artifact


class Record(Document):
    version: Literal[1] = 1
    """The version of this format."""
    job: Job
    order: Order
    attempt: int = 0
    losses: int = 0
    """How many attempts ended with their worker gone."""


class Records:
    def __init__(self, client: redis.Redis, keep: timedelta) -> None:
        """A record expires `keep` after its job has ended."""
        self._redis = client
        self._keep = keep

    def create(self, job_id: str, order: Order) -> Record:
        job = Job(id=job_id, status="queued", created_at=datetime.now(UTC))
        record = Record(job=job, order=order)
        self._redis.set(keys.job(job_id), record.model_dump_json())
        return record

    def get(self, job_id: str) -> Record | None:
        return _read(self._redis, job_id)

    def claim(self, job_id: str) -> Record | None:
        """Start a new attempt, or return None if the job is over."""

        def start(record: Record) -> None:
            if record.job.status == "running":
                record.losses += 1
            record.attempt += 1
            record.job.status = "running"
            record.job.started_at = datetime.now(UTC)

        return self._change(job_id, None, start)

    def holds(self, claim: Record) -> bool:
        """Whether this attempt's outcome would still count."""
        return _is_open(self.get(claim.job.id), claim.attempt)

    def report_progress(self, claim: Record, progress: Progress) -> None:
        self._change(claim.job.id, claim.attempt, lambda now: now.job.progress.append(progress))

    def release(self, claim: Record) -> Record | None:
        """Give a job up for another attempt, or return None if the claim no longer holds."""

        def wait_again(record: Record) -> None:
            record.job.status = "queued"
            record.job.started_at = None

        return self._change(claim.job.id, claim.attempt, wait_again)

    def finish(self, claim: Record, outcome: Success | Problem) -> None:
        def end(record: Record) -> None:
            job = record.job
            job.finished_at = datetime.now(UTC)
            if isinstance(outcome, Success):
                job.status, job.report, job.artifact = "succeeded", outcome.report, outcome.artifact
            else:
                job.status, job.error = "failed", outcome

        self._change(claim.job.id, claim.attempt, end)

    def cancel(self, job_id: str) -> Record | None:
        """End a job, or return None if it is over already."""

        def end(record: Record) -> None:
            job = record.job
            job.status, job.finished_at = "cancelled", datetime.now(UTC)
            job.error = Problem.of("cancelled", "The job was cancelled; submit it again.")

        return self._change(job_id, None, end)

    def _change(
        self, job_id: str, attempt: int | None, edit: Callable[[Record], None]
    ) -> Record | None:
        """Edit and announce a record atomically, unless it is finished or `attempt` is stale."""

        def transact(pipeline: Pipeline) -> Record | None:
            record = _read(pipeline, job_id)
            if record is None or not _is_open(record, attempt):
                return None
            edit(record)
            pipeline.multi()
            expiry = self._keep if record.job.finished else None
            pipeline.set(keys.job(job_id), record.model_dump_json(), ex=expiry)
            pipeline.publish(keys.CHANGES, job_id)
            return record

        changed = self._redis.transaction(transact, keys.job(job_id), value_from_callable=True)  # type: ignore[arg-type]
        return cast(Record | None, changed)


def _is_open(record: Record | None, attempt: int | None) -> bool:
    return record is not None and not record.job.finished and attempt in (None, record.attempt)


def _read(client: redis.Redis, job_id: str) -> Record | None:
    text = client.get(keys.job(job_id))
    return None if text is None else Record.model_validate_json(text)
