"""Reads request bodies: in bounded memory, and only as far as the limits allow."""

import asyncio
import errno
import hashlib
from collections.abc import AsyncIterator
from pathlib import Path

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from pydantic import ByteSize

from foldry_schemas.order import StoredFile
from foldry_schemas.problem import ServiceError
from foldry_store.store import Store

MAX_JSON = ByteSize(16 * 2**20)
_CHUNK_BYTES = 2**20
_SILENCE_SECONDS = 120


class HashedFile:
    """A file that is hashed as it is written."""

    def __init__(self, path: Path) -> None:
        self.path, self.size = path, 0
        self._file, self._hash = path.open("wb"), hashlib.sha256()

    def write(self, data: bytes | memoryview) -> None:
        self._hash.update(data)
        self.size += self._file.write(data)

    def close(self) -> None:
        self._file.close()

    @property
    def sha256(self) -> str:
        return self._hash.hexdigest()


async def receive_file(request: Request, store: Store, path: Path) -> StoredFile:
    file = HashedFile(path)
    try:
        async for chunk in upload_chunks(request, store):
            await run_in_threadpool(file.write, chunk)
    finally:
        file.close()
    return StoredFile(sha256=file.sha256, size_bytes=file.size)


async def receive_json(request: Request) -> bytes:
    advice = "Name files by their hash, and split a batch that is larger."
    return b"".join([chunk async for chunk in _chunks(request, MAX_JSON, advice)])


async def upload_chunks(request: Request, store: Store) -> AsyncIterator[bytes]:
    advice = "Raise the server's FOLDRY_MAX_UPLOAD, or run `foldry optimize` without a server."
    coming = _declared_size(request)
    async for chunk in _chunks(request, store.settings.max_upload, advice):
        if not store.scratch.has_room(max(coming, len(chunk))):
            raise OSError(errno.ENOSPC, "No room for the upload")
        coming -= len(chunk)
        yield chunk


async def _chunks(request: Request, limit: ByteSize, advice: str) -> AsyncIterator[bytes]:
    stream = request.stream()
    pieces: list[bytes] = []
    declared, received, passed_on = _declared_size(request), 0, 0
    while max(declared, received) <= limit:
        try:
            async with asyncio.timeout(_SILENCE_SECONDS):
                piece = await anext(stream, None)
        except TimeoutError:
            raise ServiceError("invalid-request", "The upload stalled; send it again.") from None
        if piece is None or received - passed_on >= _CHUNK_BYTES:
            yield b"".join(pieces)
            pieces, passed_on = [], received
        if piece is None:
            return
        pieces.append(piece)
        received += len(piece)
    size = limit.human_readable()
    raise ServiceError("limit-exceeded", f"The request is larger than {size}. {advice}")


def _declared_size(request: Request) -> int:
    return int(request.headers.get("content-length", 0))
