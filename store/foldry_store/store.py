"""The store's parts, put together, and what takes several of them."""

from foldry_schemas.problem import Problem
from foldry_store.batches import Batches, BatchRecord
from foldry_store.blobs import open_blobs
from foldry_store.catalog import Catalog
from foldry_store.connection import Redis, connect
from foldry_store.files import Files
from foldry_store.line import Line
from foldry_store.lists import Lists
from foldry_store.queue import Queue
from foldry_store.record import Record
from foldry_store.records import Records
from foldry_store.roster import Roster
from foldry_store.scratch import Scratch
from foldry_store.settings import Settings

_CANCELLED_AT_ONCE = 25  # Few enough to get in between a running job's own changes.


class Store:
    def __init__(self, redis_url: str, settings: Settings) -> None:
        self.settings = settings
        self.redis = connect(redis_url)
        self.records = Records(self.redis)
        self.lists = Lists(self.redis)
        self.batches = Batches(self.redis, self.lists)
        self.queue = Queue(self.redis)
        self.line = Line(self.redis, self.records, self.queue)
        self.roster = Roster(self.redis)
        self.catalog = Catalog(self.redis)
        self.scratch = Scratch(settings.data_dir)
        self.files = Files(self.redis, open_blobs(settings), settings.keep_seconds)

    def cancel(self, job_id: str) -> None:
        self.records.change(job_id, _cancel)

    def delete(self, job_id: str) -> None:
        self.cancel(job_id)
        if record := self.records.delete(job_id):
            self.files.release(record.needed_blobs)

    def cancel_batch(self, batch: BatchRecord) -> None:
        # From the back, or the workers would start each job just before it is cancelled.
        job_ids = self.lists.ids(batch.scope, "queued", "running")[::-1]
        for start in range(0, len(job_ids), _CANCELLED_AT_ONCE):
            self.records.change_all(job_ids[start : start + _CANCELLED_AT_ONCE], _cancel)

    def delete_batch(self, batch: BatchRecord) -> None:
        for job_id in reversed(self.lists.ids(batch.scope)):
            self.delete(job_id)
        self.batches.delete(batch)


def _cancel(record: Record, _: Redis) -> bool:
    if record.job.finished:
        return False
    record.fail(Problem.of("cancelled", "The job was cancelled; submit it again."))
    return True
