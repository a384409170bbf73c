"""What the long-running commands, `serve` and `worker`, have in common."""

import logging
import math
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

import redis

from foldry_cli.logs import configure_logs
from foldry_schemas.problem import ServiceError
from foldry_store.connection import Redis, connect
from foldry_store.settings import Settings
from foldry_workers.worker import Worker

log = logging.getLogger("foldry_cli")


class Shutdown:
    """SIGTERM lets the job under way end. Ctrl-C, or a second SIGTERM, puts it back in line."""

    def __init__(self, drain_seconds: float) -> None:
        self._drain_seconds = drain_seconds
        self._deadline = math.inf
        self._worker: Worker | None = None
        self._has_started = False

    def started(self, worker: Worker | None) -> None:
        self._worker, self._has_started = worker, True

    def is_due(self) -> bool:
        if self._deadline == math.inf:
            return False
        return not (self._worker and self._worker.is_working and time.monotonic() < self._deadline)

    def on_signal(self, number: int, _frame: FrameType | None) -> None:
        is_first = self._deadline == math.inf
        drains = is_first and number == signal.SIGTERM
        self._deadline = time.monotonic() + self._drain_seconds * drains
        if self._worker:
            self._worker.drain()
        if is_first and not self._has_started:
            raise KeyboardInterrupt


@contextmanager
def until_stopped(settings: Settings) -> Iterator[Shutdown]:
    configure_logs(settings.log_format)
    shutdown = Shutdown(settings.drain_seconds)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, shutdown.on_signal)
    with suppress(KeyboardInterrupt):
        yield shutdown
    log.info("Stopped")


def check_redis(url: str) -> None:
    try:
        with connect(url) as client:
            client.ping()
            _warn_if_forgetful(client)
    except ValueError:  # Its text can hold a part of the password.
        raise ServiceError(
            "invalid-options",
            "FOLDRY_REDIS_URL is not a valid URL; percent-encode the signs in its password.",
        ) from None
    except redis.RedisError as error:
        raise ServiceError(
            "unavailable",
            f"Cannot reach Redis: {str(error).rstrip('.')}. Set FOLDRY_REDIS_URL to one that runs.",
        ) from None


def _warn_if_forgetful(client: Redis) -> None:
    with suppress(redis.ResponseError):  # A hosted Redis may not tell.
        facts = client.info()
        if facts.get("aof_enabled") == 0:
            log.warning("A restart of this Redis can lose jobs; set `appendonly yes` there")
        if str(facts.get("maxmemory_policy")).startswith("allkeys"):
            log.warning("This Redis drops jobs when full; set `maxmemory-policy noeviction` there")
