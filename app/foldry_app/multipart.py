"""Streams a multipart body to disk, one file for each part.

FastAPI's own forms spool to the system's temporary folder, which is often small or held in
memory, and each file would then have to be copied.
"""

from dataclasses import dataclass
from pathlib import Path

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from foldry_app.bodies import HashedFile, upload_chunks
from foldry_schemas.order import MAX_FILES
from foldry_schemas.problem import ServiceError
from foldry_store.store import Store


@dataclass(frozen=True)
class Part:
    name: str
    filename: str
    file: HashedFile


async def receive_parts(request: Request, store: Store, folder: Path) -> list[Part]:
    """Write the request's parts into `folder`, under names that the caller has no say in."""
    media_type, parameters = parse_options_header(request.headers.get("content-type"))
    if media_type != b"multipart/form-data" or b"boundary" not in parameters:
        raise ServiceError(
            "invalid-request",
            "Send application/json, or multipart/form-data as in: curl -F model=@model.onnx",
        )
    writer = _PartWriter(folder)
    try:
        parser = writer.parser(parameters[b"boundary"])
        async for chunk in upload_chunks(request, store):
            await run_in_threadpool(parser.write, chunk)
    except (FormParserError, UnicodeDecodeError) as error:
        raise ServiceError("invalid-request", f"The form is malformed: {error}.") from None
    finally:
        writer.end_part()
    if not writer.complete:
        raise ServiceError("invalid-request", "The form ends early; send it again.")
    return writer.parts


class _PartWriter:
    def __init__(self, folder: Path) -> None:
        self.parts: list[Part] = []
        self.complete = False
        self._folder = folder
        self._field = self._value = self._disposition = b""

    def parser(self, boundary: bytes) -> MultipartParser:
        return MultipartParser(
            boundary,
            {
                "on_header_field": self._extend_field,
                "on_header_value": self._extend_value,
                "on_header_end": self._end_header,
                "on_headers_finished": self._begin_part,
                "on_part_data": self._write,
                "on_part_end": self.end_part,
                "on_end": self._end,
            },
        )

    def _extend_field(self, data: bytes, start: int, end: int) -> None:
        self._field += data[start:end]

    def _extend_value(self, data: bytes, start: int, end: int) -> None:
        self._value += data[start:end]

    def _end_header(self) -> None:
        if self._field.lower() == b"content-disposition":
            self._disposition = self._value
        self._field = self._value = b""

    def _begin_part(self) -> None:
        if len(self.parts) == MAX_FILES:
            raise ServiceError(
                "limit-exceeded", f"The form has more than {MAX_FILES} parts; send one zip."
            )
        _, parameters = parse_options_header(self._disposition)
        self._disposition = b""
        # Browsers, curl and httpx all write a quotation mark in a file name as %22.
        filename = parameters.get(b"filename", b"").decode().replace("%22", '"')
        file = HashedFile(self._folder / str(len(self.parts)))
        self.parts.append(Part(parameters.get(b"name", b"").decode(), filename, file))

    def _write(self, data: bytes, start: int, end: int) -> None:
        self.parts[-1].file.write(memoryview(data)[start:end])

    def end_part(self) -> None:
        if self.parts:
            self.parts[-1].file.close()

    def _end(self) -> None:
        self.complete = True
