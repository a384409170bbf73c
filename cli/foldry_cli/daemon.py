"""What the long-running commands, `serve` and `worker`, have in common."""

import logging
import signal
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from types import FrameType

import redis

from foldry_schemas.problem import ServiceError
from foldry_store.connection import connect
from foldry_store.settings import Settings
from foldry_store.store import Store
from foldry_workers.child import Limits
from foldry_workers.worker import Worker

log = logging.getLogger("foldry_cli")


@contextmanager
def until_stopped() -> Iterator[None]:
    """Log to standard error, and leave the block in good order on Ctrl-C or SIGTERM."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    for name in ("foldry_cli", "foldry_workers"):
        logging.getLogger(name).setLevel(logging.INFO)
    # The caller is told what was wrong with a form; it is no news for the operator.
    logging.getLogger("python_multipart").setLevel(logging.ERROR)
    signals = (signal.SIGINT, signal.SIGTERM)

    def stop(_number: int, _frame: FrameType | None) -> None:
        for number in signals:
            signal.signal(number, signal.SIG_IGN)  # A second one must not cut the clean-up short.
        raise KeyboardInterrupt

    for number in signals:
        signal.signal(number, stop)
    with suppress(KeyboardInterrupt):
        yield
    log.info("Stopped")


def check_redis(url: str) -> None:
    try:
        with connect(url) as client:
            client.ping()
    except (redis.RedisError, ValueError) as error:
        raise ServiceError(
            "unavailable",
            f"Cannot reach Redis: {str(error).rstrip('.')}. Set FOLDRY_REDIS_URL to one that runs.",
        ) from None


def running_worker(redis_url: str, settings: Settings) -> AbstractContextManager[None]:
    store = Store(redis_url, settings, patient=True)
    return Worker(store, Limits(settings.job_seconds, settings.job_memory)).running()
