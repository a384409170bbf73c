"""Connections to Redis."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import redis
from redis.backoff import ConstantBackoff
from redis.client import Pipeline
from redis.retry import Retry

UNREACHABLE = (redis.ConnectionError, redis.TimeoutError)
Redis: TypeAlias = Any
"""A client or a pipeline. Their declared types cover every protocol and mode at once."""
_T = TypeVar("_T")


def connect(url: str) -> Redis:
    return redis.Redis.from_url(
        url,
        decode_responses=True,
        retry=Retry(ConstantBackoff(0.1), retries=2),
        socket_connect_timeout=5,
        socket_timeout=20,
    )


def atomically(client: Redis, transact: Callable[[Pipeline], _T], *watched: str) -> _T:
    """Call `transact` until no watched key changes between its reads and its writes."""
    return cast(_T, client.transaction(transact, *watched, value_from_callable=True))
