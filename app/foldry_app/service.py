"""The service as one caller sees it. What belongs to another does not exist."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, Query, Request
from fastapi.concurrency import run_in_threadpool

from foldry_schemas.batch import Batch
from foldry_schemas.job import Job
from foldry_schemas.problem import ServiceError
from foldry_store.batches import BatchRecord
from foldry_store.changes import Changes
from foldry_store.intake import no_worker
from foldry_store.names import ID_PATTERN
from foldry_store.record import Record
from foldry_store.store import Store

_State = TypeVar("_State", Job, Batch)

Wait = Annotated[float, Query(ge=0, le=3600, description="Seconds to wait for it to end.")]
Limit = Annotated[int, Query(ge=1, le=1000, description="The most items on the page.")]
Cursor = Annotated[str | None, Query(pattern=ID_PATTERN, description="An earlier page's `next`.")]


@dataclass(frozen=True)
class Caller:
    store: Store
    changes: Changes
    owner: str

    def record(self, job_id: str) -> Record:
        record = self.store.records.get(job_id)
        if record is None or record.owner != self.owner:
            raise _not_found("job", job_id)
        return record

    def batch_record(self, batch_id: str) -> BatchRecord:
        record = self.store.batches.get(batch_id)
        if record is None or record.owner != self.owner:
            raise _not_found("batch", batch_id)
        return record

    def job(self, job_id: str) -> Job:
        return self.show(self.record(job_id))

    def show(self, record: Record) -> Job:
        if record.job.status == "queued" and not self.store.roster.kinds(record.device):
            record.job.notice = no_worker(record.device).detail
        return record.job

    def batch(self, batch_id: str) -> Batch:
        return self.store.batches.state(self.batch_record(batch_id))

    async def follow(self, look: Callable[[str], _State], id: str) -> AsyncGenerator[_State]:
        """Yield a job or a batch as it changes, until it ends or the server stops."""
        async with aclosing(self.changes.watch(id)) as changes:
            async for _ in changes:
                state = await run_in_threadpool(look, id)
                yield state
                if state.finished:
                    return

    async def wait(self, look: Callable[[str], _State], id: str, seconds: float | None) -> _State:
        """A job or a batch once it has ended, or as it is when the wait has to end."""
        if seconds == 0:
            return await run_in_threadpool(look, id)
        async with aclosing(self.follow(look, id)) as states:
            state = await anext(states)
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    async for newer in states:
                        state = newer
        return state


def _not_found(kind: str, id: str) -> ServiceError:
    return ServiceError(
        "not-found",
        f"There is no {kind} {id!r}. Check the id; it may have expired or been deleted.",
    )


async def _caller(request: Request) -> Caller:
    return Caller(request.app.state.store, request.app.state.changes, request.state.owner)


TheCaller = Annotated[Caller, Depends(_caller)]
