"""The worker: takes one job at a time from the queue, and sees that it ends."""

import logging
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from pydantic import ByteSize

from foldry_schemas.problem import Problem, ServiceError
from foldry_store.records import Record, Success
from foldry_store.store import Store
from foldry_workers import child, tasks

MAX_LOSSES = 3
_STOP_MS = 5000
_SWEEP_SECONDS = 600
# For listing the rules. The jobs' own limits may be too tight for that.
_START_LIMITS = child.Limits(seconds=600, memory=ByteSize(2**32))
_log = logging.getLogger(__name__)


class Worker:
    """Give it a patient store: a job that is done must be recorded, however long Redis is away."""

    def __init__(self, store: Store, limits: child.Limits) -> None:
        self._store = store
        self._limits = limits
        self._stop = threading.Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Work in the background. At the block's end, a job under way goes back in the queue."""
        child.preload("foldry_workers.warm")
        rules = child.run_in_child(tasks.list_rules, lambda _: None, _START_LIMITS, lambda: True)
        self._store.catalog.publish(rules)
        threading.Thread(target=self._sweep, daemon=True).start()
        consumer = self._store.queue.consume(self.run_job)
        try:
            yield
        finally:
            self._stop.set()
            consumer.stop(_STOP_MS)

    def run_job(self, job_id: str) -> None:
        records, files = self._store.records, self._store.files
        claim = records.claim(job_id)
        if claim is None:
            return
        _log.info("Job %s started", job_id)
        try:
            records.finish(claim, self._attempt(claim))
        except child.StoppedError:
            shutil.rmtree(files.attempt(claim), ignore_errors=True)
            if records.release(claim):
                self._store.queue.push(job_id)
                _log.info("Job %s is back in the queue", job_id)
        # The record says whose outcome counts: another attempt may have overtaken this one.
        if (record := records.get(job_id)) and record.job.finished:
            files.tidy(record)
            _log.info("Job %s %s", job_id, record.job.status)

    def _attempt(self, claim: Record) -> Success | Problem:
        if claim.losses >= MAX_LOSSES:
            detail = f"{claim.losses} workers were lost while running this job; see their logs."
            return Problem.of("crashed", detail)
        files = self._store.files
        task = partial(
            tasks.optimize, claim.order, files.upload(claim.job.id), files.artifact(claim)
        )
        on_progress = partial(self._store.records.report_progress, claim)
        try:
            return child.run_in_child(task, on_progress, self._limits, partial(self._wants, claim))
        except ServiceError as error:
            return Problem.explaining(error)
        except child.StoppedError:
            raise
        except Exception as error:  # Or the job would stay `running` for ever.
            _log.exception("Job %s could not be run", claim.job.id)
            return Problem.explaining(child.explain_unexpected(error))

    def _wants(self, claim: Record) -> bool:
        return not self._stop.is_set() and self._store.records.holds(claim)

    def _sweep(self) -> None:
        self._store.sweep()
        while not self._stop.wait(_SWEEP_SECONDS):
            self._store.sweep()
