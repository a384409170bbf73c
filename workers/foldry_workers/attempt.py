"""One attempt at a job: fetch its files, run the engine, store the result, record the outcome."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TypeVar

import redis

from foldry_schemas.order import File
from foldry_schemas.problem import Problem, ServiceError
from foldry_schemas.progress import Progress
from foldry_store.blobs import StoreAwayError
from foldry_store.connection import Redis
from foldry_store.record import Record
from foldry_store.store import Store
from foldry_workers import child, tasks

_T = TypeVar("_T")
_STORE_PATIENCE_SECONDS = 300
_RETRY_SECONDS = 0.5
_log = logging.getLogger(__name__)


class Attempt:
    def __init__(self, store: Store, claim: Record, stop: threading.Event) -> None:
        self._store, self._claim, self._stop = store, claim, stop
        self._id = claim.job.id

    def run(self) -> None:
        """End the job or, once `stop` is set, put it back in line."""
        store = self._store
        try:
            source = self._patiently(lambda: store.line.cached(self._claim, [self._claim.kind]))
            if not (source and self._patiently(lambda: store.line.adopt(self._id, source))):
                self._work()
        except child.StoppedError:
            self.put_back()
        except Exception as error:
            if not isinstance(error, ServiceError) or error.__cause__:
                _log.exception("A job could not be run", extra={"job": self._id})
            known = error if isinstance(error, ServiceError) else child.explain_unexpected(error)
            self._end(lambda record: record.fail(Problem.explaining(known)))

    def put_back(self) -> None:
        with suppress(redis.RedisError):  # Upkeep makes up for it.
            if self._change(Record.wait_again):
                self._store.queue.call(self._claim.device)

    def _work(self) -> None:
        store, order = self._store, self._claim.job.order
        limits = child.Limits(store.settings.job_seconds, store.settings.job_memory)
        with store.scratch.folder() as work, store.files.lease(self._claim.owner) as lease:
            model = self._fetch(order.model, work / "model" / order.file_name)
            for file in order.data:
                self._fetch(file, work / "model" / file.name)
            inputs = [
                self._fetch(file, work / "inputs" / str(n) / PurePosixPath(file.name).name)
                for n, file in enumerate(order.inputs)
            ]
            task = partial(tasks.optimize, order, model, inputs, work)
            success = child.run_in_child(task, self._report, limits, self._is_wanted)
            blob = self._patiently(lambda: lease.add_blob(self._id, work / "artifact"))
            self._end(lambda record: record.succeed(success, blob))

    def _fetch(self, file: File, path: Path) -> Path:
        path.parent.mkdir(parents=True, exist_ok=True)
        blobs, blob = self._store.files.blobs, self._claim.blobs[file.sha256]
        try:
            self._patiently(lambda: blobs.fetch(blob, path))
        except FileNotFoundError:
            raise ServiceError(
                "unavailable",
                f"{file.name!r} is not in the worker's file store. Upload it again, and check "
                "that the server and the workers have the same FOLDRY_STORE.",
            ) from None
        return path

    def _end(self, edit: Callable[[Record], None]) -> None:
        with suppress(child.StoppedError, redis.RedisError):  # Upkeep makes up for both.
            if ended := self._patiently(lambda: self._change(edit)):
                self._store.line.share(ended)

    def _report(self, progress: Progress) -> None:
        with suppress(redis.RedisError):
            self._change(lambda record: record.job.progress.append(progress))

    def _change(self, edit: Callable[[Record], None]) -> Record | None:
        def if_still_ours(record: Record, _: Redis) -> bool:
            if is_ours := record.is_running(self._claim.attempt):
                edit(record)
            return is_ours

        return self._store.records.change(self._id, if_still_ours)

    def _is_wanted(self) -> bool:
        if self._stop.is_set():
            return False
        with suppress(redis.RedisError):
            record = self._store.records.get(self._id)
            return record is not None and record.is_running(self._claim.attempt)
        return True

    def _patiently(self, call: Callable[[], _T]) -> _T:
        """Wait out an outage: of Redis for ever, since not even a failure could be recorded."""
        deadline = time.monotonic() + _STORE_PATIENCE_SECONDS
        while True:
            try:
                return call()
            except redis.RedisError:
                pass
            except StoreAwayError as error:
                if time.monotonic() > deadline:
                    raise
                facts = {"job": self._id, "cause": str(error.__cause__)}
                _log.warning("The file store is away", extra=facts)
            if self._stop.wait(_RETRY_SECONDS) or not self._is_wanted():
                raise child.StoppedError
