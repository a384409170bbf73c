"""The queue of job ids: Dramatiq on Redis."""

from collections.abc import Callable

import dramatiq
from dramatiq.brokers.redis import MAINTENANCE_SCALE, RedisBroker

from foldry_store import keys
from foldry_store.connection import connect

_QUEUE = "jobs"
_ACTOR = "run_job"
_HEARTBEAT_TIMEOUT_MS = 10_000
_POLL_MS = 50


class Queue:
    def __init__(self, redis_url: str) -> None:
        self._broker = RedisBroker(  # type: ignore[no-untyped-call]
            client=connect(redis_url),
            namespace=keys.QUEUE_NAMESPACE,
            # Retries and time limits are the worker's business: Dramatiq's cannot stop native code.
            middleware=[],
            heartbeat_timeout=_HEARTBEAT_TIMEOUT_MS,
            # Look for a dead worker's job on every call, not on one in a thousand.
            maintenance_chance=MAINTENANCE_SCALE,
        )

    def push(self, job_id: str) -> None:
        self._broker.enqueue(
            dramatiq.Message(
                queue_name=_QUEUE, actor_name=_ACTOR, args=(job_id,), kwargs={}, options={}
            )
        )

    def consume(self, run_job: Callable[[str], None]) -> dramatiq.Worker:
        """Call `run_job` in a thread with one id at a time, until the worker is stopped."""
        dramatiq.actor(broker=self._broker, actor_name=_ACTOR, queue_name=_QUEUE)(run_job)
        worker = dramatiq.Worker(self._broker, worker_threads=1, worker_timeout=_POLL_MS)
        # A busy worker must not hold a job that an idle one could take.
        worker.queue_prefetch = 1
        worker.start()
        return worker
