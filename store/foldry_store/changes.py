"""Waiting for jobs and batches to change, over one subscription and without threads."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress

import redis.asyncio

from foldry_store import keys

_RECONNECT_SECONDS = 0.5
_LOOK_ANYWAY_SECONDS = 5  # Redis does not keep announcements for a subscriber that was away.


class Changes:
    def __init__(self, redis_url: str) -> None:
        self._redis_url = redis_url
        self._waiters: dict[str, set[asyncio.Event]] = {}
        self._closed = False

    async def listen(self) -> None:
        """Wake the waiters of each job that changes, until cancelled."""
        while True:
            with suppress(redis.RedisError, OSError):
                await self._relay()
            await asyncio.sleep(_RECONNECT_SECONDS)

    def close(self) -> None:
        """End every watch, so that a server can stop without cutting its callers off."""
        self._closed = True
        self._wake_all()

    async def watch(self, job_id: str) -> AsyncGenerator[None]:
        """Yield at once, and again whenever the job may have changed."""
        changed = asyncio.Event()
        waiters = self._waiters.setdefault(job_id, set())
        waiters.add(changed)
        try:
            yield
            while not self._closed:
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), _LOOK_ANYWAY_SECONDS)
                changed.clear()
                yield
        finally:
            waiters.remove(changed)
            if not waiters:
                del self._waiters[job_id]

    async def _relay(self) -> None:
        async with redis.asyncio.Redis.from_url(self._redis_url) as client, client.pubsub() as feed:
            await feed.subscribe(keys.CHANGES)
            async for message in feed.listen():
                if message["type"] == "subscribe":
                    self._wake_all()
                else:
                    self._wake(message["data"].decode())

    def _wake_all(self) -> None:
        for job_id in self._waiters:
            self._wake(job_id)

    def _wake(self, job_id: str) -> None:
        for waiter in self._waiters.get(job_id, ()):
            waiter.set()
