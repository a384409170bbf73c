"""The store's parts, put together."""

from datetime import UTC, datetime, timedelta

from foldry_store.catalog import Catalog
from foldry_store.connection import connect
from foldry_store.files import Files
from foldry_store.queue import Queue
from foldry_store.records import Order, Record, Records
from foldry_store.settings import Settings


class Store:
    def __init__(self, redis_url: str, settings: Settings, *, patient: bool = False) -> None:
        self._keep = timedelta(hours=settings.keep_hours)
        self.redis = connect(redis_url, patient=patient)
        self.records = Records(self.redis, self._keep)
        self.catalog = Catalog(self.redis)
        self.queue = Queue(redis_url)
        self.files = Files(settings.data_dir)

    def submit(self, job_id: str, order: Order) -> Record:
        """Accept a job whose upload is in place."""
        record = self.records.create(job_id, order)
        self.queue.push(job_id)
        return record

    def cancel(self, job_id: str) -> None:
        if self.records.cancel(job_id):
            self.files.discard(job_id)

    def sweep(self) -> None:
        """Remove the files of expired jobs, and of uploads that a killed server left behind."""
        for job_id in self.files.unchanged_since(datetime.now(UTC) - self._keep):
            if self.records.get(job_id) is None:
                self.files.discard(job_id)
