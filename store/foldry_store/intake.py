"""Accepts jobs and batches. A job is recorded and put in line in one transaction."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import get_args

import redis

from foldry_schemas.batch import orders_of
from foldry_schemas.options import Device
from foldry_schemas.order import BatchOrder, ModelFiles, Order
from foldry_schemas.problem import Problem, ServiceError
from foldry_store import keys, records
from foldry_store.batches import BatchRecord
from foldry_store.connection import Redis, atomically
from foldry_store.files import Lease
from foldry_store.names import digest, new_id
from foldry_store.record import Record
from foldry_store.store import Store


def no_worker(device: str) -> Problem:
    return Problem.of(
        "no-worker",
        f"No worker has the device {device!r}; start one with `foldry worker --device {device}`.",
    )


def submit(store: Store, lease: Lease, order: Order, key: str | None, *, waits: bool) -> Record:
    """A CPU job may be queued before its worker is up, unless its caller `waits` for it."""
    request = key and digest(lease.owner, "job", key)
    job_id = _made_by(store.redis, request)
    if job_id is None:
        record = Record.of(lease.owner, order, _blobs(lease, [order]))
        record.request = request
        kinds = store.roster.kinds(record.device)
        if not kinds and (waits or record.device != "cpu"):
            raise ServiceError("no-worker", no_worker(record.device).detail)
        job_id = _accept(store, [record], None, {record.device: kinds})
        if job_id == record.job.id and not record.parked:
            return record
    if not (stored := store.records.get(job_id)) or stored.job.order != order:
        raise _reused_key()
    return stored


def submit_batch(store: Store, lease: Lease, order: BatchOrder, key: str | None) -> BatchRecord:
    batch = BatchRecord(
        id=new_id(),
        owner=lease.owner,
        created_at=datetime.now(UTC),
        fingerprint=digest(order.model_dump(mode="json")),
        request=key and digest(lease.owner, "batch", key),
    )
    batch_id = _made_by(store.redis, batch.request)
    if batch_id is None:
        orders, blobs, jobs = orders_of(order), _blobs(lease, order.models), []
        kinds = {device: store.roster.kinds(device) for device in get_args(Device)}
        for rank, (folder, each) in enumerate(orders, 1):
            jobs.append(record := Record.of(lease.owner, each, blobs))
            record.job.batch, record.job.folder, record.rank = batch.id, folder, rank
            if not kinds[record.device] and record.device != "cpu":
                record.fail(no_worker(record.device))
        batch_id = _accept(store, jobs, batch, kinds)
    if not (stored := store.batches.get(batch_id)) or stored.fingerprint != batch.fingerprint:
        raise _reused_key()
    return stored


def _accept(
    store: Store, jobs: list[Record], batch: BatchRecord | None, kinds: dict[str, set[str]]
) -> str:
    """The id of the batch or the only job, or that of an earlier one with the same key."""
    first = jobs[0].job.id
    own_id, request = (batch.id, batch.request) if batch else (first, jobs[0].request)
    sources = {}
    for record in jobs:
        # Parked, so that no worker takes it before it has its answer.
        if source := store.line.cached(record, kinds[record.device]):
            sources[record.job.id], record.parked = source, True
    turns = Counter(r.device for r in jobs if not r.parked and not r.job.finished)
    _check_room(store, turns.total())

    def transact(pipeline: Redis) -> str:
        if earlier := _made_by(pipeline, request):
            return earlier
        if not pipeline.exists(keys.job(first)):  # It does if only Redis's answer was lost.
            pipeline.multi()
            for record in jobs:
                records.write(pipeline, record, {})
            if batch:
                batch.write(pipeline)
        return own_id

    watched = keys.request(request) if request else keys.job(first)
    accepted = atomically(store.redis, transact, watched)
    if accepted == own_id:
        for record in jobs:
            records.log_status(record)
        with suppress(redis.RedisError):  # The jobs are safe now; the rest only saves time.
            for device, count in turns.items():
                store.queue.call(device, count)
            for job_id, source in sources.items():
                store.line.adopt(job_id, source)
    return accepted


def _made_by(client: Redis, request: str | None) -> str | None:
    return next(iter(client.zrange(keys.request(request), 0, 0)), None) if request else None


def _blobs(lease: Lease, models: Sequence[ModelFiles]) -> dict[str, str]:
    names = {file.sha256: file.name for model in models for file in model.files}
    blobs = lease.find(names)
    for sha256, name in names.items():
        if sha256 not in blobs:
            raise ServiceError("missing-file", f"Upload {name!r} first: PUT /v1/files/{sha256}")
    return blobs


def _check_room(store: Store, count: int) -> None:
    waiting = sum(store.line.lengths().values()) + store.redis.zcard(keys.PARKED)
    if count and waiting + count > (most := store.settings.max_queue):
        raise ServiceError(
            "queue-full" if count <= most else "limit-exceeded",
            f"{waiting:,} jobs are waiting, and the queue holds {most:,}. "
            "Try again later, send fewer, or raise the server's FOLDRY_MAX_QUEUE.",
        )


def _reused_key() -> ServiceError:
    return ServiceError(
        "invalid-request", "This Idempotency-Key was used for another request; choose a new one."
    )
