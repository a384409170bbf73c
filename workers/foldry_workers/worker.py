"""The worker: announces itself, and takes one job at a time."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path

import redis
from pydantic import ByteSize

from foldry_schemas.options import Device
from foldry_schemas.worker import WorkerInfo
from foldry_store.line import HostBusyError
from foldry_store.names import digest, new_id
from foldry_store.roster import BEAT_SECONDS, Presence
from foldry_store.store import Store
from foldry_store.upkeep import repeating
from foldry_workers import child, tasks
from foldry_workers.attempt import Attempt

_STOP_SECONDS = 5
_WAIT_SECONDS = 0.5
_BUSY_HOST_SECONDS = 0.25
# The jobs' own limits may be too tight for describing the device.
_START_LIMITS = child.Limits(seconds=600, memory=ByteSize(2**33))
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_log = logging.getLogger(__name__)


class Worker:
    def __init__(self, store: Store, device: Device) -> None:
        self._store = store
        self._stop = threading.Event()
        self._attempt: Attempt | None = None
        self._is_full = False
        self._thread = threading.Thread(target=self._take_jobs, daemon=True)
        child.preload("foldry_workers.warm")
        host, self._rules, engine = child.run_in_child(
            partial(tasks.describe, device), lambda _: None, _START_LIMITS, lambda: True
        )
        name, release = socket.gethostname(), version("foldry")
        self._presence = Presence(
            info=WorkerInfo(
                **dict(host),
                id=new_id(),
                host=name,
                foldry_version=release,
                started_at=datetime.now(UTC),
            ),
            # Containers on one machine have names of their own, but share its kernel.
            machine=store.settings.machine
            or (_BOOT_ID.read_text().strip() if _BOOT_ID.exists() else name),
            kind=digest(host.model_dump(), release, engine),
        )

    @contextmanager
    def running(self) -> Iterator["Worker"]:
        """Work in the background. At the block's end, a job under way goes back in line."""
        self._store.catalog.publish(self._rules)
        self._announce()
        try:
            with repeating(self._announce, BEAT_SECONDS):
                self._thread.start()
                try:
                    yield self
                finally:
                    self._stop.set()
                    self._thread.join(_STOP_SECONDS)
                    if attempt := self._attempt:  # A transfer cannot be interrupted.
                        attempt.put_back()
        finally:
            with suppress(redis.RedisError):
                self._store.roster.leave(self._presence)

    def drain(self) -> None:
        """Take no further job."""
        self._presence.info.draining = True

    @property
    def is_working(self) -> bool:
        return self._thread.is_alive()

    def _announce(self) -> None:
        self._presence.info.busy = self._presence.job is not None
        self._store.roster.announce(self._presence)
        if not self._store.catalog.is_published():  # Redis has come back empty.
            self._store.catalog.publish(self._rules)

    def _take_jobs(self) -> None:
        while not self._stop.is_set() and not self._presence.info.draining:
            try:
                self._take_job()
            except HostBusyError:
                self._stop.wait(_BUSY_HOST_SECONDS)
            except redis.RedisError:
                self._stop.wait(_WAIT_SECONDS)
            except Exception:
                _log.exception("A job could not be taken")
                self._stop.wait(_WAIT_SECONDS)

    def _has_room(self) -> bool:
        """With a full disk, a worker would fail the whole queue faster than others can do it."""
        was_full, self._is_full = self._is_full, not self._store.scratch.has_room(0)
        if self._is_full and not was_full:
            _log.warning("The disk is full; taking no job until it has room")
        return not self._is_full

    def _take_job(self) -> None:
        if not self._has_room():
            self._stop.wait(_WAIT_SECONDS)
            return
        if (claim := self._store.line.take(self._presence)) is None:
            self._store.queue.wait(self._presence.info.device, _WAIT_SECONDS)
            return
        self._presence.job = claim.job.id
        self._attempt = Attempt(self._store, claim, self._stop)
        try:
            self._attempt.run()
        finally:
            self._presence.job = self._attempt = None
