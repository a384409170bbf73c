"""Reads and writes job records. A record and its indexes change in one transaction."""

import logging
from collections.abc import Callable, Mapping, Sequence

from foldry_store import keys
from foldry_store.connection import Redis, atomically
from foldry_store.record import Record

Edit = Callable[[Record, Redis], bool]
"""Changes a record, or returns False. It may watch and read further keys in the pipeline."""
_log = logging.getLogger(__name__)


class Records:
    def __init__(self, client: Redis) -> None:
        self._redis = client

    def get(self, job_id: str) -> Record | None:
        return read(self._redis, job_id)

    def change(self, job_id: str, edit: Edit) -> Record | None:
        """The record after the edit, or None if there was none."""
        return next(iter(self.change_all([job_id], edit)), None)

    def change_all(self, job_ids: Sequence[str], edit: Edit) -> list[Record]:
        """The records that were edited, in one transaction and so with one wait for the disk."""

        def transact(pipeline: Redis) -> list[tuple[Record, bool]]:
            edited = []
            for record in filter(None, (read(pipeline, job_id) for job_id in job_ids)):
                before, status = record.indexes(), record.job.status
                if edit(record, pipeline):
                    edited.append((record, before, status))
            pipeline.multi()
            for record, before, _ in edited:
                write(pipeline, record, before)
            return [(record, record.job.status != status) for record, _, status in edited]

        changed = atomically(self._redis, transact, *map(keys.job, job_ids))
        for record, is_news in changed:
            if is_news:
                log_status(record)
        return [record for record, _ in changed]

    def delete(self, job_id: str) -> Record | None:
        def transact(pipeline: Redis) -> Record | None:
            if record := read(pipeline, job_id):
                pipeline.multi()
                pipeline.delete(keys.job(job_id))
                for index in record.indexes():
                    pipeline.zrem(index, job_id)
                pipeline.publish(keys.CHANGES, job_id)
            return record

        return atomically(self._redis, transact, keys.job(job_id))


def read(client: Redis, job_id: str) -> Record | None:
    text = client.hget(keys.job(job_id), "record")
    return None if text is None else Record.model_validate_json(text)


def write(pipeline: Redis, record: Record, before: Mapping[str, float]) -> None:
    """`before` is what the record's indexes were. A job that has ended is not written again."""
    job, after = record.job, record.indexes()
    texts = {"record": record.model_dump_json(), "summary": job.summary().model_dump_json()}
    pipeline.hset(keys.job(job.id), mapping=texts)
    for index in before.keys() - after.keys():
        pipeline.zrem(index, job.id)
    for index, score in after.items() - before.items():
        pipeline.zadd(index, {job.id: score})
    pipeline.publish(keys.CHANGES, job.id)
    if job.finished_at is None:
        return
    if job.batch:
        pipeline.zadd(keys.ENDED_BATCHES, {job.batch: job.finished_at.timestamp()})
        pipeline.publish(keys.CHANGES, job.batch)
    started = job.started_at or job.finished_at
    totals = {
        "jobs": 1,
        "cached_jobs": int(job.cached),
        "lost_attempts": record.losses,
        "wait_seconds": (started - job.created_at).total_seconds(),
        "run_seconds": (job.finished_at - started).total_seconds(),
    }
    for name, amount in totals.items():
        pipeline.hincrbyfloat(keys.TOTALS, f"{name}:{record.device}:{job.status}", amount)


def log_status(record: Record) -> None:
    job = record.job
    facts = {
        "job": job.id,
        "batch": job.batch,
        "owner": record.owner,
        "device": record.device,
        "attempt": record.attempt,
        "cached": job.cached,
        "error": job.error and job.error.code,
    }
    _log.info("Job %s", job.status, extra={name: fact for name, fact in facts.items() if fact})
