"""Which queued job runs next, and which need not run at all."""

from collections.abc import Collection
from functools import partial
from pathlib import PurePosixPath
from typing import get_args

from foldry_schemas.options import Device
from foldry_schemas.order import Order
from foldry_store import keys
from foldry_store.connection import Redis
from foldry_store.queue import Queue
from foldry_store.record import Record, Success
from foldry_store.records import Records
from foldry_store.roster import Presence

_TURN_MS = 600
_OF_THE_HOST = ("unavailable", "internal-error", "cancelled")
"""Failures that say nothing about an identical job."""


class HostBusyError(Exception):
    """The next job cannot share the host with those that run there."""


class Line:
    def __init__(self, client: Redis, records: Records, queue: Queue) -> None:
        self._redis, self._records, self._queue = client, records, queue

    def lengths(self) -> dict[Device, int]:
        pipeline = self._redis.pipeline()
        for device in get_args(Device):
            pipeline.zcard(keys.line(device))
        return dict(zip(get_args(Device), pipeline.execute(), strict=True))

    def take(self, worker: Presence) -> Record | None:
        """Start the first job in line that has no identical one running."""
        line = keys.line(worker.info.device)
        while first := self._redis.zrange(line, 0, 0):
            record = self._records.change(first[0], partial(_start, worker))
            if record and not record.parked:
                return record
            if not record and not self._redis.exists(keys.job(first[0])):
                self._redis.zrem(line, first[0])  # Only a Redis that evicts keys gets here.
        return None

    def cached(self, record: Record, kinds: Collection[str]) -> Record | None:
        """An identical job that has succeeded on one of these kinds of host."""
        for kind in () if record.job.order.no_cache else sorted(kinds):
            for job_id in self._redis.zrange(keys.results(record.fingerprint, kind), -1, -1):
                if (source := self._records.get(job_id)) and _serves(source, record.job.order):
                    return source
        return None

    def adopt(self, job_id: str, source: Record) -> Record | None:
        """End a job with the outcome of an identical one, if that will do."""

        def copy(record: Record, pipeline: Redis) -> bool:
            pipeline.watch(keys.job(source.job.id))  # It holds the result until this job does.
            done, order = source.job, record.job.order
            usable = _serves(source, order) and pipeline.exists(keys.job(done.id))
            if record.job.finished or not usable:
                return False
            record.job.cached, record.kind = True, source.kind
            if done.error:
                record.fail(done.error)
                return True
            assert done.report and done.artifact and source.result_blob  # noqa: PT018
            name = done.artifact.name if done.artifact.members else _name(order, source)
            artifact = done.artifact.model_copy(update={"name": name})
            record.succeed(Success(report=done.report, artifact=artifact), source.result_blob)
            return True

        return self._records.change(job_id, copy)

    def share(self, ended: Record) -> None:
        """Pass a job's outcome on to the identical jobs that wait."""
        for job_id in self._redis.zrange(keys.twins(ended.fingerprint, "queued"), 0, -1):
            if not self.adopt(job_id, ended):
                self.unpark(job_id)

    def unpark(self, job_id: str) -> None:
        def rejoin(record: Record, pipeline: Redis) -> bool:
            was_parked, record.parked = record.parked, False
            return was_parked and record.job.status == "queued" and not _has_twin(record, pipeline)

        if record := self._records.change(job_id, rejoin):
            self._queue.call(record.device)


def _start(worker: Presence, record: Record, pipeline: Redis) -> bool:
    if record.job.status != "queued" or record.parked:
        return False
    if _has_twin(record, pipeline):
        record.parked = True
        return True
    host, turn = keys.host(worker.machine), keys.host_turn(worker.machine)
    pipeline.watch(host)
    next_up = pipeline.get(turn)
    if next_up not in (None, record.device):
        raise HostBusyError
    # A job that measures time has the host to itself.
    if pipeline.zcount(host, 0 if record.is_timed else 1, 1):
        # Or a busy worker for another device could keep this one out for ever.
        pipeline.set(turn, record.device, px=_TURN_MS)
        raise HostBusyError
    if next_up:
        pipeline.delete(turn)
    record.start(worker.machine, worker.kind)
    return True


def _has_twin(record: Record, pipeline: Redis) -> bool:
    twins = keys.twins(record.fingerprint, "running")
    pipeline.watch(twins)
    return not record.job.order.no_cache and bool(pipeline.exists(twins))


def _serves(source: Record, order: Order) -> bool:
    """Identical jobs need not share their file names, on which an outcome may depend."""
    done = source.job
    if order.no_cache or not done.finished:
        return False
    if done.error:
        return done.error.code not in _OF_THE_HOST and done.order == order
    assert done.artifact
    wanted, made = _name(order, source), _name(done.order, source)
    suffixes = {PurePosixPath(name).suffix.lower() for name in (wanted, made)}
    if done.artifact.members or ".zip" in suffixes:  # An archive holds its members' names.
        return wanted == made
    return len(suffixes) == 1 or order.options.to is not None  # Else the suffix chose the format.


def _name(order: Order, source: Record) -> str:
    assert source.job.report
    return order.name_of_result(source.job.report.after.format)
