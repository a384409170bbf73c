"""What the routes do with the store."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool

from foldry_app.form import read_order
from foldry_app.multipart import receive_parts
from foldry_schemas.problem import ServiceError
from foldry_store.changes import Changes
from foldry_store.files import new_job_id
from foldry_store.records import Record
from foldry_store.settings import Settings
from foldry_store.store import Store


@dataclass(frozen=True)
class Service:
    store: Store
    changes: Changes
    settings: Settings

    async def submit(self, request: Request) -> Record:
        """Store and queue the job in a request, or leave nothing of it behind."""
        job_id = new_job_id()
        upload = self.store.files.upload(job_id)
        try:
            parts = await receive_parts(request, upload / "parts", self.settings.max_upload)
            order = await run_in_threadpool(read_order, parts, upload)
            return await run_in_threadpool(self.store.submit, job_id, order)
        except BaseException:
            self.store.files.discard(job_id)
            raise

    async def find(self, job_id: str) -> Record:
        record = await run_in_threadpool(self.store.records.get, job_id)
        if record is None:
            raise ServiceError("not-found", f"There is no job {job_id!r}; check the id.")
        return record

    async def cancel(self, job_id: str) -> Record:
        await run_in_threadpool(self.store.cancel, job_id)
        return await self.find(job_id)

    async def follow(self, job_id: str) -> AsyncGenerator[Record]:
        """Yield a job's record as it changes, until the job ends or the server stops."""
        async with aclosing(self.changes.watch(job_id)) as changes:
            async for _ in changes:
                record = await self.find(job_id)
                yield record
                if record.job.finished:
                    return

    async def wait(self, record: Record, seconds: float | None) -> Record:
        """The record once its job has ended, or as it is when the wait has to end."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds), aclosing(self.follow(record.job.id)) as records:
                async for newer in records:
                    record = newer
        return record


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheService = Annotated[Service, Depends(_service)]
