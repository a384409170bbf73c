"""What every server and worker does on the side: recover lost jobs, and remove expired ones."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import redis

from foldry_schemas.problem import Problem, ServiceError
from foldry_store import keys
from foldry_store.connection import Redis
from foldry_store.record import Record
from foldry_store.roster import BEAT_SECONDS
from foldry_store.store import Store

MAX_LOSSES = 3
_DOUBT_SECONDS = 3 * BEAT_SECONDS  # A worker needs a beat to name its job, or to find Redis again.
_SWEEP_SECONDS = 60
_PARKED_PER_LOOK = 20
_log = logging.getLogger(__name__)


@contextmanager
def upkeep(store: Store) -> Iterator[None]:
    sweep_seconds = min(_SWEEP_SECONDS, store.settings.keep_seconds / 4)
    with (
        repeating(Recovery(store).look, BEAT_SECONDS),
        repeating(lambda: sweep(store), sweep_seconds),
    ):
        yield


@contextmanager
def repeating(chore: Callable[[], None], seconds: float) -> Iterator[None]:
    """Do a chore in the background, now and then every few seconds, whatever goes wrong in it."""
    stop = threading.Event()

    def repeat() -> None:
        while not stop.is_set():
            try:
                chore()
            except redis.RedisError as error:
                _log.warning("Redis is not available", extra={"cause": str(error)})
            except ServiceError as error:
                _log.warning("A chore failed", extra={"cause": error.message})
            except Exception:
                _log.exception("A chore failed")
            stop.wait(seconds)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(BEAT_SECONDS)


class Recovery:
    """Puts a running job back in line once no worker has owned up to it for a while."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._doubted: dict[tuple[str, int], float] = {}

    def look(self) -> None:
        store = self._store
        earlier, self._doubted = self._doubted, {}  # After an outage, all doubts start afresh.
        running = set(store.redis.zrange(keys.RUNNING, 0, -1))
        unowned = running - {worker.job for worker in store.roster.present()}
        attempts = [(r.job.id, r.attempt) for r in map(store.records.get, unowned) if r]
        now = time.monotonic()  # Not earlier: time spent waiting for Redis is no doubt.
        self._doubted = {attempt: earlier.get(attempt, now) for attempt in attempts}
        for attempt, since in self._doubted.items():
            if now - since >= _DOUBT_SECONDS:
                self._give_up(*attempt)
        for job_id in store.redis.zrandmember(keys.PARKED, _PARKED_PER_LOOK):
            store.line.unpark(job_id)

    def _give_up(self, job_id: str, attempt: int) -> None:
        def lose(record: Record, _: Redis) -> bool:
            if not record.is_running(attempt):
                return False
            record.losses += 1
            if record.losses < MAX_LOSSES:
                record.wait_again()
            else:
                detail = f"{MAX_LOSSES} workers were lost while running this job; see their logs."
                record.fail(Problem.of("crashed", detail))
            return True

        if record := self._store.records.change(job_id, lose):
            _log.warning("A job's worker was lost", extra={"job": job_id})
            self._store.queue.call(record.device)


def sweep(store: Store) -> None:
    """Remove what is past its retention. A batch is kept whole, until its last job is."""
    store.scratch.sweep()
    ended_before = time.time() - store.settings.keep_seconds
    for job_id in store.redis.zrangebyscore(keys.ENDED, "-inf", ended_before):
        store.delete(job_id)
    for batch_id in store.redis.zrangebyscore(keys.ENDED_BATCHES, "-inf", ended_before):
        batch = store.batches.get(batch_id)
        if batch and store.batches.state(batch).finished:
            last_end = store.redis.zscore(keys.ENDED_BATCHES, batch_id)
            if last_end and last_end <= ended_before:
                store.delete_batch(batch)
    store.files.sweep()
