"""Answers with stored files."""

import re
from typing import Any
from urllib.parse import quote

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from foldry_app import problems
from foldry_schemas.problem import Problem
from foldry_store.blobs import Blobs

ZIP = "application/zip"
_RANGE = re.compile(r"bytes=(?:(\d{1,18})-(\d{0,18})|-(\d{1,18}))")


def openapi(description: str, *media_types: str) -> dict[int | str, dict[str, Any]]:
    content = {kind: {"schema": {"type": "string", "format": "binary"}} for kind in media_types}
    return {200: {"description": description, "content": content}}


def attachment(name: str) -> dict[str, str]:
    quoted = quote(name, safe="")
    field = f'filename="{name}"' if quoted == name else f"filename*=utf-8''{quoted}"
    return {"Content-Disposition": f"attachment; {field}", "X-Content-Type-Options": "nosniff"}


def gone() -> Problem:
    detail = "The file is no longer in the file store; send the job again with no_cache."
    return Problem.of("not-found", detail, 410)


def stored(request: Request, blobs: Blobs, blob: str, name: str, media_type: str) -> Response:
    """A file, or the part of it that `Range` names."""
    try:
        size = blobs.size(blob)
    except FileNotFoundError:
        return problems.respond(gone())
    part = _part(request.headers.get("range", ""), size)
    if part is not None and not part:
        problem = Problem.of("invalid-request", f"The file has only {size} bytes.", 416)
        return problems.respond(problem, {"Content-Range": f"bytes */{size}"})
    sent = part or range(size)
    headers = {**attachment(name), "Content-Length": str(len(sent)), "Accept-Ranges": "bytes"}
    if part:
        headers["Content-Range"] = f"bytes {part.start}-{part.stop - 1}/{size}"
    content = blobs.read(blob, sent.start, sent.stop)
    return StreamingResponse(content, 206 if part else 200, headers, media_type)


def _part(header: str, size: int) -> range | None:
    """HTTP lets a server send the whole for any other kind of range."""
    if not (match := _RANGE.fullmatch(header)):
        return None
    first, last, suffix = match.groups()
    if suffix:
        return range(max(size - int(suffix), 0), size)
    return range(int(first), min(int(last or size) + 1, size))
