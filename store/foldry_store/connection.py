"""Connections to Redis."""

import redis
from redis.backoff import ConstantBackoff
from redis.retry import Retry

UNREACHABLE = (redis.ConnectionError, redis.TimeoutError)
_FOR_EVER = -1


def connect(url: str, *, patient: bool = False) -> redis.Redis:
    """A client for `url`. A patient one waits out an outage; the other fails within a moment."""
    retry = Retry(ConstantBackoff(0.1), retries=_FOR_EVER if patient else 2)
    return redis.Redis.from_url(url, retry=retry)
