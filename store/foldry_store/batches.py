"""What is stored about a batch. Its state is that of its jobs."""

from datetime import datetime
from typing import Literal

from foldry_schemas.base import Document
from foldry_schemas.batch import Batch
from foldry_schemas.job import Page
from foldry_store import keys
from foldry_store.connection import Redis
from foldry_store.lists import Lists, newest
from foldry_store.record import scope


class BatchRecord(Document):
    version: Literal[1] = 1
    """The version of this format."""
    id: str
    owner: str
    created_at: datetime
    fingerprint: str
    request: str | None = None
    """Stands for the caller's idempotency key."""

    @property
    def scope(self) -> str:
        return scope(self.owner, batch=self.id)

    def indexes(self) -> list[str]:
        return [keys.batches(self.owner), *([keys.request(self.request)] if self.request else [])]

    def write(self, pipeline: Redis) -> None:
        pipeline.set(keys.batch(self.id), self.model_dump_json())
        for index in self.indexes():
            pipeline.zadd(index, {self.id: 0})


class Batches:
    def __init__(self, client: Redis, lists: Lists) -> None:
        self._redis, self._lists = client, lists

    def get(self, batch_id: str) -> BatchRecord | None:
        text = self._redis.get(keys.batch(batch_id))
        return None if text is None else BatchRecord.model_validate_json(text)

    def state(self, record: BatchRecord) -> Batch:
        counts = self._lists.counts(record.scope)
        return Batch(
            id=record.id,
            created_at=record.created_at,
            total=sum(counts.values()),
            counts=counts,
            finished=not counts["queued"] and not counts["running"],
        )

    def page(self, owner: str, cursor: str | None, limit: int) -> Page[Batch]:
        ids = newest(self._redis, [keys.batches(owner)], cursor, limit)
        batches = [self.state(record) for record in map(self.get, ids.items) if record]
        return Page[Batch](items=batches, total=ids.total, next=ids.next)

    def delete(self, record: BatchRecord) -> None:
        pipeline = self._redis.pipeline()
        pipeline.delete(keys.batch(record.id))
        for index in (*record.indexes(), keys.ENDED_BATCHES):
            pipeline.zrem(index, record.id)
        pipeline.publish(keys.CHANGES, record.id)
        pipeline.execute()
