"""Routes that take jobs and answer for them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import FileResponse
from fastapi.sse import EventSourceResponse, ServerSentEvent

from foldry_app import form, problems
from foldry_app.service import Service, TheService
from foldry_schemas.formats import FILE_TYPES
from foldry_schemas.job import Job
from foldry_schemas.problem import Problem
from foldry_store.records import Record

router = APIRouter(prefix="/v1", tags=["jobs"])

_ZIP = "application/zip"
_ARTIFACT: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "The optimized model; a zip where the result is several files.",
        "content": {
            kind: {"schema": {"type": "string", "format": "binary"}}
            for kind in (*(each.media_type for each in FILE_TYPES.values()), _ZIP)
        },
        "headers": {
            "Link": {"description": "The job, with its report.", "schema": {"type": "string"}}
        },
    }
}


async def _record(id: str, service: TheService) -> Record:
    return await service.find(id)


TheRecord = Annotated[Record, Depends(_record)]


@router.post("/optimize", response_class=Response, responses=_ARTIFACT, openapi_extra=form.OPENAPI)
async def optimize(request: Request, service: TheService) -> Response:
    """Optimize a model, wait, and answer with the result. `Link` points to the job's report."""
    record = await service.submit(request)
    watch = asyncio.create_task(_cancel_if_abandoned(request, record, service))
    try:
        record = await service.wait(record, seconds=None)
    finally:
        watch.cancel()
    if record.job.finished:
        return _result(record, service)
    detail = f"The server is stopping. After its restart, the job goes on at {_path(record)}."
    return problems.respond(Problem.of("unavailable", detail), _link(record))


@router.post("/jobs", status_code=202, openapi_extra=form.OPENAPI)
async def submit_job(request: Request, response: Response, service: TheService) -> Job:
    """Queue a model and answer at once. `Location` points to the job."""
    record = await service.submit(request)
    response.headers.update({"Location": _path(record), **_link(record)})
    return record.job


@router.get("/jobs/{id}")
async def get_job(
    record: TheRecord,
    service: TheService,
    wait: Annotated[
        float, Query(ge=0, le=3600, description="Seconds to wait for the job to end.")
    ] = 0,
) -> Job:
    """A job's status and progress, and once it has ended, its report or its error."""
    return (await service.wait(record, wait) if wait else record).job


@router.delete("/jobs/{id}")
async def cancel_job(record: TheRecord, service: TheService) -> Job:
    """Stop a job that is queued or running. One that has ended stays as it is."""
    return (await service.cancel(record.job.id)).job


@router.get("/jobs/{id}/artifact", response_class=Response, responses=_ARTIFACT)
async def get_artifact(record: TheRecord, service: TheService) -> Response:
    """The result of a job. A job that failed answers with its error."""
    return _result(record, service)


@router.get("/jobs/{id}/events", response_class=EventSourceResponse)
async def get_events(record: TheRecord, service: TheService) -> AsyncIterator[ServerSentEvent]:
    """A `progress` event for each step from the first, and a `status` event, holding the job,
    whenever its status changes. The stream ends when the job does.
    """
    status, steps_sent = None, 0
    async with aclosing(service.follow(record.job.id)) as records:
        async for current in records:
            job = current.job
            for step in job.progress[steps_sent:]:
                yield ServerSentEvent(event="progress", data=step)
            if job.status != status:
                yield ServerSentEvent(event="status", data=job)
            status, steps_sent = job.status, len(job.progress)


async def _cancel_if_abandoned(request: Request, record: Record, service: Service) -> None:
    """A caller who hangs up has not been told the job's id, so nobody could fetch its result."""
    while (await request.receive())["type"] != "http.disconnect":
        pass
    await service.cancel(record.job.id)


def _result(record: Record, service: Service) -> Response:
    job, file = record.job, service.store.files.artifact(record)
    if job.error:
        problem = job.error
    elif job.artifact is None or job.report is None:
        detail = f"The job is {job.status}; wait for it with GET {_path(record)}?wait=60."
        problem = Problem.of("not-ready", detail)
    elif not file.exists():
        detail = "The artifact is no longer in the server's data folder; submit the job again."
        problem = Problem.of("not-found", detail, 410)
    else:
        name = job.artifact.name
        zipped = name.lower().endswith(".zip")
        media_type = _ZIP if zipped else FILE_TYPES[job.report.after.format].media_type
        return FileResponse(file, headers=_link(record), media_type=media_type, filename=name)
    return problems.respond(problem, _link(record))


def _path(record: Record) -> str:
    return f"{router.prefix}/jobs/{record.job.id}"


def _link(record: Record) -> dict[str, str]:
    return {"Link": f'<{_path(record)}>; rel="describedby"'}
