"""Routes that take jobs and answer for them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from functools import partial
from typing import Annotated

import redis
from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse, ServerSentEvent

from foldry_app import downloads, problems
from foldry_app.ordering import JOB, IdempotencyKey
from foldry_app.service import Caller, Cursor, Limit, TheCaller, Wait
from foldry_schemas.formats import BINARY, FILE_TYPES
from foldry_schemas.job import Job, JobSummary, Page, Status
from foldry_schemas.options import Device
from foldry_schemas.order import Order, Sha256
from foldry_schemas.problem import Problem, ServiceError
from foldry_store import intake
from foldry_store.files import Lease
from foldry_store.names import ID_PATTERN
from foldry_store.record import Record, scope

router = APIRouter(prefix="/v1", tags=["jobs"])

_ARTIFACT = downloads.openapi(
    "The optimized model; a zip where the result is several files. `Link` points to the job.",
    *(each.media_type for each in FILE_TYPES.values()),
    downloads.ZIP,
)


def _record(id: str, caller: TheCaller) -> Record:
    return caller.record(id)


TheRecord = Annotated[Record, Depends(_record)]


@router.post("/optimize", response_class=Response, responses=_ARTIFACT, openapi_extra=JOB.openapi)
async def optimize(request: Request, caller: TheCaller, key: IdempotencyKey = None) -> Response:
    """Optimize a model, wait, and answer with the result. `Link` points to the job's report."""
    submit = partial(intake.submit, caller.store, key=key, waits=True)
    record = await JOB.take(request, caller, submit)
    if not record.job.finished:
        watch = asyncio.create_task(_cancel_if_abandoned(request, record, caller))
        try:
            with suppress(redis.RedisError):
                await caller.wait(caller.job, record.job.id, seconds=None)
                record = await run_in_threadpool(caller.record, record.job.id)
        finally:
            watch.cancel()
    if record.job.finished:
        return await run_in_threadpool(_result, request, record, caller)
    detail = f"The service was interrupted. The job goes on at {_path(record.job)}."
    return problems.respond(Problem.of("unavailable", detail), _link(record.job))


@router.post("/jobs", status_code=202, openapi_extra=JOB.openapi)
async def submit_job(
    request: Request, response: Response, caller: TheCaller, key: IdempotencyKey = None
) -> Job:
    """Queue a model and answer at once. `Location` points to the job."""
    return await JOB.take(request, caller, partial(_submit, caller, response, key))


@router.get("/jobs")
def list_jobs(
    caller: TheCaller,
    status: Annotated[list[Status] | None, Query()] = None,
    device: Annotated[list[Device] | None, Query()] = None,
    batch: Annotated[str | None, Query(pattern=ID_PATTERN, description="A batch's id.")] = None,
    model: Annotated[Sha256 | None, Query(description="The hash of a model's file.")] = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Page[JobSummary]:
    """Your jobs, newest first."""
    if batch and model:
        raise ServiceError("invalid-request", "Filter by 'batch' or by 'model', not by both.")
    jobs = scope(caller.owner, batch=batch, model=model)
    return caller.store.lists.page(jobs, status or (), device or (), cursor, limit)


@router.get("/jobs/{id}")
async def get_job(id: str, caller: TheCaller, wait: Wait = 0) -> Job:
    """A job's status and progress, and once it has ended, its report or its error."""
    return await caller.wait(caller.job, id, wait)


@router.post("/jobs/{id}/cancel")
def cancel_job(record: TheRecord, caller: TheCaller) -> Job:
    """Stop a job that is queued or running. One that has ended stays as it is."""
    caller.store.cancel(record.job.id)
    return caller.job(record.job.id)


@router.post("/jobs/{id}/rerun", status_code=202)
def rerun_job(
    record: TheRecord, response: Response, caller: TheCaller, key: IdempotencyKey = None
) -> Job:
    """Queue the same order as a new job, without the cache."""
    with caller.store.files.lease(caller.owner) as lease:
        order = record.job.order.model_copy(update={"no_cache": True})
        return _submit(caller, response, key, lease, order)


@router.delete("/jobs/{id}", status_code=204)
def delete_job(record: TheRecord, caller: TheCaller) -> None:
    """Cancel a job, and remove it with the files that nothing else needs."""
    caller.store.delete(record.job.id)


@router.get("/jobs/{id}/artifact", response_class=Response, responses=_ARTIFACT)
def get_artifact(request: Request, record: TheRecord, caller: TheCaller) -> Response:
    """The result of a job. A job that failed answers with its error."""
    return _result(request, record, caller)


@router.get(
    "/jobs/{id}/model", response_class=Response, responses=downloads.openapi("The file.", BINARY)
)
def get_model(request: Request, record: TheRecord, caller: TheCaller) -> Response:
    """The model's file as it was sent."""
    order, blobs = record.job.order, caller.store.files.blobs
    return downloads.stored(
        request, blobs, record.blobs[order.model.sha256], order.file_name, BINARY
    )


@router.get("/jobs/{id}/events", response_class=EventSourceResponse)
async def get_events(record: TheRecord, caller: TheCaller) -> AsyncIterator[ServerSentEvent]:
    """A `progress` event for each step from the first, and a `status` event, holding the job,
    whenever its status or its notice changes. The stream ends when the job does.
    """
    sent, steps_sent = None, 0
    # Once a stream has begun, it can only end; the caller's next request learns why.
    with suppress(ServiceError, redis.RedisError):
        async with aclosing(caller.follow(caller.job, record.job.id)) as jobs:
            async for job in jobs:
                for step in job.progress[steps_sent:]:
                    yield ServerSentEvent(event="progress", data=step)
                if (job.status, job.notice) != sent:
                    yield ServerSentEvent(event="status", data=job)
                sent, steps_sent = (job.status, job.notice), len(job.progress)


def _submit(caller: Caller, response: Response, key: str | None, lease: Lease, order: Order) -> Job:
    job = caller.show(intake.submit(caller.store, lease, order, key, waits=False))
    response.headers.update({"Location": _path(job), **_link(job)})
    return job


async def _cancel_if_abandoned(request: Request, record: Record, caller: Caller) -> None:
    """A caller who hangs up has not been told the job's id, and comes back only with a key."""
    while (await request.receive())["type"] != "http.disconnect":
        pass
    if not record.request:
        await run_in_threadpool(caller.store.cancel, record.job.id)


def _result(request: Request, record: Record, caller: Caller) -> Response:
    job = record.job
    if job.artifact and job.report and record.result_blob:
        name, blobs = job.artifact.name, caller.store.files.blobs
        zipped = name.lower().endswith(".zip")
        media_type = downloads.ZIP if zipped else FILE_TYPES[job.report.after.format].media_type
        response = downloads.stored(request, blobs, record.result_blob, name, media_type)
        response.headers.update(_link(job))
        return response
    detail = f"The job is {job.status}; wait for it with GET {_path(job)}?wait=60."
    return problems.respond(job.error or Problem.of("not-ready", detail), _link(job))


def _path(job: Job) -> str:
    return f"{router.prefix}/jobs/{job.id}"


def _link(job: Job) -> dict[str, str]:
    return {"Link": f'<{_path(job)}>; rel="describedby"'}
