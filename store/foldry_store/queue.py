"""Calls workers to their device's line, through Dramatiq.

A message is a turn, not a job: the worker that gets it takes whichever job is first in line.
Dramatiq's own order is first in, first out, in which a batch would hold up every later job.
"""

import dramatiq
from dramatiq.brokers.redis import RedisBroker

from foldry_store import keys
from foldry_store.connection import Redis

_MOST_TURNS = 16  # A worker looks at the line after each job, and each second, anyway.


class Queue:
    def __init__(self, client: Redis) -> None:
        self._redis = client
        self._broker = RedisBroker(  # type: ignore[no-untyped-call]
            client=client, namespace=keys.QUEUE, middleware=[]
        )

    def call(self, device: str, turns: int = 1) -> None:
        for _ in range(min(turns, _MOST_TURNS - self._redis.llen(_messages(device)))):
            self._broker.enqueue(dramatiq.Message(device, "take_turn", (), {}, {}))

    def wait(self, device: str, seconds: float) -> None:
        # Dramatiq would poll, and each of its polls is a write to Redis's disk.
        if self._redis.blmove(_messages(device), _messages(device), seconds, "LEFT", "LEFT"):
            for text in filter(None, self._broker.do_fetch(device, 1)):
                turn = dramatiq.Message.decode(text.encode())
                self._broker.do_ack(device, turn.options["redis_message_id"])


def _messages(device: str) -> str:
    return f"{keys.QUEUE}:{device}"
