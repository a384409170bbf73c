"""Routes for files that are uploaded once and used in many jobs."""

from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import contextmanager_in_threadpool, run_in_threadpool

from foldry_app.bodies import receive_file
from foldry_app.service import Caller, TheCaller
from foldry_schemas.formats import BINARY
from foldry_schemas.order import Sha256, StoredFile
from foldry_schemas.problem import ServiceError

router = APIRouter(prefix="/v1/files", tags=["files"])

_CONTENT = {BINARY: {"schema": {"type": "string", "format": "binary"}}}
_BODY = {"requestBody": {"required": True, "content": _CONTENT}}


@router.post("", status_code=201, openapi_extra=_BODY)
async def add_file(request: Request, response: Response, caller: TheCaller) -> StoredFile:
    """Store the request's body, and answer with its hash."""
    file = await _upload(request, caller, None)
    response.headers["Location"] = f"{router.prefix}/{file.sha256}"
    return file


@router.put("/{sha256}", status_code=201, openapi_extra=_BODY)
async def put_file(sha256: Sha256, request: Request, caller: TheCaller) -> StoredFile:
    """Store the request's body, if it has this hash."""
    return await _upload(request, caller, sha256)


@router.head("/{sha256}", include_in_schema=False)
@router.get("/{sha256}")
def get_file(sha256: Sha256, caller: TheCaller) -> StoredFile:
    """Whether you have uploaded this file. Asking starts its retention anew."""
    size = caller.store.files.keep(caller.owner, sha256)
    if size is None:
        raise _not_found(sha256)
    return StoredFile(sha256=sha256, size_bytes=size)


@router.delete("/{sha256}", status_code=204)
def delete_file(sha256: Sha256, caller: TheCaller) -> None:
    """Remove a file, as soon as none of your jobs has it."""
    if not caller.store.files.forget(caller.owner, sha256):
        raise _not_found(sha256)


async def _upload(request: Request, caller: Caller, expected: str | None) -> StoredFile:
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise ServiceError("invalid-request", "Send the file as the body, as in: curl -T FILE URL")
    async with contextmanager_in_threadpool(caller.store.scratch.folder()) as folder:
        file = await receive_file(request, caller.store, folder / "file")
        if expected not in (None, file.sha256):
            raise ServiceError(
                "invalid-request",
                f"What arrived has the SHA-256 {file.sha256}; check the hash, and send it again.",
            )
        await run_in_threadpool(_keep, caller, file.sha256, folder / "file")
    return file


def _keep(caller: Caller, sha256: str, path: Path) -> None:
    with caller.store.files.lease(caller.owner) as lease:
        lease.add(sha256, path)
        caller.store.files.keep(caller.owner, sha256)


def _not_found(sha256: str) -> ServiceError:
    return ServiceError("not-found", f"There is no such file; PUT it to {router.prefix}/{sha256}.")
