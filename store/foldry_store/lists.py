"""Lists of jobs. A page costs the same however many jobs there are."""

import heapq
from collections.abc import Collection
from itertools import islice, product
from typing import get_args

from foldry_schemas.job import JobSummary, Page, Status
from foldry_schemas.options import Device
from foldry_store import keys
from foldry_store.connection import Redis

_STATUSES: tuple[Status, ...] = get_args(Status)
_DEVICES: tuple[Device, ...] = get_args(Device)


class Lists:
    def __init__(self, client: Redis) -> None:
        self._redis = client

    def page(
        self,
        scope: str,
        statuses: Collection[Status],
        devices: Collection[Device],
        cursor: str | None,
        limit: int,
    ) -> Page[JobSummary]:
        """No statuses or devices means all of them."""
        ids = newest(self._redis, _indexes(scope, statuses, devices), cursor, limit)
        return Page[JobSummary](items=self.summaries(ids.items), total=ids.total, next=ids.next)

    def ids(self, scope: str, *statuses: Status) -> list[str]:
        """Oldest first."""
        pipeline = self._redis.pipeline()
        for index in _indexes(scope, statuses, ()):
            pipeline.zrange(index, 0, -1)
        return list(heapq.merge(*pipeline.execute()))

    def summaries(self, job_ids: list[str]) -> list[JobSummary]:
        pipeline = self._redis.pipeline(transaction=False)
        for job_id in job_ids:
            pipeline.hget(keys.job(job_id), "summary")
        return [JobSummary.model_validate_json(text) for text in pipeline.execute() if text]

    def counts(self, scope: str) -> dict[Status, int]:
        pipeline = self._redis.pipeline()
        for status, device in product(_STATUSES, _DEVICES):
            pipeline.zcard(keys.jobs(scope, status, device))
        sizes = iter(pipeline.execute())
        return {status: sum(islice(sizes, len(_DEVICES))) for status in _STATUSES}


def newest(client: Redis, indexes: Collection[str], cursor: str | None, limit: int) -> Page[str]:
    """A page of the ids in several sorted sets together."""
    pipeline = client.pipeline()
    for index in indexes:
        pipeline.zcard(index)
        pipeline.zrevrangebylex(index, f"({cursor}" if cursor else "+", "-", 0, limit + 1)
    answers = pipeline.execute()
    ids = list(islice(heapq.merge(*answers[1::2], reverse=True), limit + 1))
    following = ids[limit - 1] if len(ids) > limit else None
    return Page[str](items=ids[:limit], total=sum(answers[::2]), next=following)


def _indexes(scope: str, statuses: Collection[Status], devices: Collection[Device]) -> set[str]:
    return {keys.jobs(scope, *each) for each in product(statuses or _STATUSES, devices or _DEVICES)}
