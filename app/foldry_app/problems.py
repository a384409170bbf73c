"""Answers every error with an RFC 9457 problem document."""

import logging
from collections.abc import Mapping
from typing import Any

import redis
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from foldry_schemas.errors import FoldryError
from foldry_schemas.problem import MEDIA_TYPE, Problem, ServiceError
from foldry_store.blobs import DISK_FULL

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "5"}}
_log = logging.getLogger(__name__)

OPENAPI: dict[int | str, dict[str, Any]] = {
    "default": {
        "description": "A problem document that names the cause and the way out.",
        "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
    }
}


def respond(problem: Problem, headers: Mapping[str, str] | None = None) -> Response:
    headers = {**_HEADERS.get(problem.status, {}), **(headers or {})}
    return Response(problem.model_dump_json(), problem.status, headers, MEDIA_TYPE)


def install(app: FastAPI) -> None:
    # Starlette logs only what reaches the handler for `Exception`, so name the expected ones too.
    expected = (FoldryError, ServiceError, HTTPException, RequestValidationError, ClientDisconnect)
    for kind in (*expected, redis.RedisError, OSError, Exception):
        app.add_exception_handler(kind, _handle)


async def _handle(request: Request, error: Exception) -> Response:
    headers = error.headers if isinstance(error, HTTPException) else None
    problem = _explain(request, error)
    if problem.status >= 500 and problem.code != "no-worker":
        cause = repr(error.__cause__ or error)
        _log.warning("A request failed", extra={"path": request.url.path, "cause": cause})
    return respond(problem, headers)


def _explain(request: Request, error: Exception) -> Problem:
    match error:
        case FoldryError() | ServiceError():
            return Problem.explaining(error)
        case HTTPException(status_code=status):
            detail = f"{request.method} {request.url.path}: {error.detail}. /docs lists the routes."
            return Problem.of("not-found" if status == 404 else "invalid-request", detail, status)
        case RequestValidationError():
            mistakes = (f"Parameter {e['loc'][-1]!r}: {e['msg']}." for e in error.errors())
            return Problem.of("invalid-request", " ".join(mistakes))
        case ClientDisconnect():
            return Problem.of("invalid-request", "The upload was cut off; send it again.")
        case OSError() if error.errno in DISK_FULL:
            return Problem.of("unavailable", "The server's disk is full; free space on it.", 507)
        case redis.RedisError():
            return Problem.of("unavailable", "The server cannot use Redis; try again shortly.")
        case _:
            return Problem.of("internal-error", "The request failed; see the server's log.")
