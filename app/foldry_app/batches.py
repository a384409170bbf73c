"""Routes that take batches and answer for them."""

from collections.abc import Iterator
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import StreamingResponse
from zipstream import ZipStream

from foldry_app import downloads
from foldry_app.ordering import BATCH, IdempotencyKey
from foldry_app.service import Caller, Cursor, Limit, TheCaller, Wait
from foldry_schemas.batch import Batch, as_csv, as_json
from foldry_schemas.job import JobSummary, Page
from foldry_schemas.order import BatchOrder
from foldry_schemas.problem import ServiceError
from foldry_store import intake
from foldry_store.batches import BatchRecord
from foldry_store.files import Lease
from foldry_store.store import Store

router = APIRouter(prefix="/v1/batches", tags=["batches"])


def _record(id: str, caller: TheCaller) -> BatchRecord:
    return caller.batch_record(id)


TheRecord = Annotated[BatchRecord, Depends(_record)]


@router.post("", status_code=202, openapi_extra=BATCH.openapi)
async def submit_batch(
    request: Request, response: Response, caller: TheCaller, key: IdempotencyKey = None
) -> Batch:
    """Queue a job for each model, option set and device. `Location` points to the batch."""

    def submit(lease: Lease, order: BatchOrder) -> Batch:
        return caller.store.batches.state(intake.submit_batch(caller.store, lease, order, key))

    batch = await BATCH.take(request, caller, submit)
    response.headers["Location"] = f"{router.prefix}/{batch.id}"
    return batch


@router.get("")
def list_batches(caller: TheCaller, limit: Limit = 50, cursor: Cursor = None) -> Page[Batch]:
    """Your batches, newest first."""
    return caller.store.batches.page(caller.owner, cursor, limit)


@router.get("/{id}")
async def get_batch(id: str, caller: TheCaller, wait: Wait = 0) -> Batch:
    """How many of a batch's jobs have each status."""
    return await caller.wait(caller.batch, id, wait)


@router.post("/{id}/cancel")
def cancel_batch(record: TheRecord, caller: TheCaller) -> Batch:
    """Cancel the jobs that have not ended."""
    caller.store.cancel_batch(record)
    return caller.store.batches.state(record)


@router.delete("/{id}", status_code=204)
def delete_batch(record: TheRecord, caller: TheCaller) -> None:
    """Cancel and delete a batch with all its jobs."""
    caller.store.delete_batch(record)


@router.get(
    "/{id}/summary",
    response_model=list[JobSummary],
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
)
def get_batch_summary(
    record: TheRecord, caller: TheCaller, format: Literal["json", "csv"] = "json"
) -> Response:
    """A row for each job, in the batch's order."""
    jobs = _summaries(record, caller)
    if format == "json":
        return Response(as_json(jobs), media_type="application/json")
    headers = downloads.attachment("summary.csv")
    return Response(as_csv(jobs, unpacked=False), media_type="text/csv", headers=headers)


@router.get(
    "/{id}/artifact",
    response_class=Response,
    responses=downloads.openapi("Each result and its report, and the summary.", downloads.ZIP),
)
def get_batch_artifact(record: TheRecord, caller: TheCaller) -> Response:
    """All results of a batch that has ended, in one download."""
    jobs = _summaries(record, caller)
    if not all(job.finished for job in jobs):
        path = f"{router.prefix}/{record.id}"
        raise ServiceError("not-ready", f"The batch has not ended; wait with GET {path}?wait=60.")

    headers = downloads.attachment(f"batch-{record.id}.zip")
    return StreamingResponse(_zipped(jobs, caller.store), headers=headers, media_type=downloads.ZIP)


def _summaries(record: BatchRecord, caller: Caller) -> list[JobSummary]:
    return caller.store.lists.summaries(caller.store.lists.ids(record.scope))


def _zipped(jobs: list[JobSummary], store: Store) -> Iterator[bytes]:
    archive, blobs = ZipStream(), store.files.blobs
    archive.add(as_csv(jobs, unpacked=False), "summary.csv")
    archive.add(as_json(jobs), "summary.json")
    for record in filter(None, (store.records.get(job.id) for job in jobs)):
        job, blob = record.job, record.result_blob
        if not (blob and job.artifact and job.report):
            continue
        try:
            size = blobs.size(blob)
        except FileNotFoundError:
            archive.add(downloads.gone().model_dump_json(indent=2), f"{job.folder}/error.json")
        else:
            archive.add(blobs.read(blob, 0, size), f"{job.folder}/{job.artifact.name}", size=size)
        archive.add(job.report.model_dump_json(indent=2), f"{job.folder}/report.json")
        yield from archive.all_files()
    yield from archive.finalize()
