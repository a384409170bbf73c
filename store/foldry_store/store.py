"""The store's parts, put together."""

from pathlib import Path

from foldry_store.catalog import Catalog
from foldry_store.connection import connect
from foldry_store.files import Files
from foldry_store.queue import Queue
from foldry_store.records import Order, Record, Records


class Store:
    def __init__(self, redis_url: str, data_dir: Path, *, patient: bool = False) -> None:
        self.redis_url = redis_url
        self.redis = connect(redis_url, patient=patient)
        self.records = Records(self.redis)
        self.catalog = Catalog(self.redis)
        self.queue = Queue(redis_url)
        self.files = Files(data_dir)

    def submit(self, job_id: str, order: Order) -> Record:
        """Accept a job whose upload is in place."""
        record = self.records.create(job_id, order)
        self.queue.push(job_id)
        return record
