"""Errors as RFC 9457 problem documents."""

from typing import Literal, Self

from foldry_schemas.base import Document
from foldry_schemas.errors import ErrorCode, FoldryError

ProblemCode = Literal[
    ErrorCode,
    "invalid-request",
    "unauthorized",
    "forbidden",
    "not-found",
    "missing-file",
    "not-ready",
    "cancelled",
    "timed-out",
    "out-of-memory",
    "crashed",
    "internal-error",
    "queue-full",
    "no-worker",
    "too-slow",
    "unavailable",
]

MEDIA_TYPE = "application/problem+json"

_STATUS_AND_TITLE: dict[ProblemCode, tuple[int, str]] = {
    "invalid-model": (422, "The model cannot be read"),
    "invalid-inputs": (422, "The samples do not fit the model"),
    "invalid-options": (422, "The options are not valid"),
    "cannot-comply": (422, "This cannot be done for this model"),
    "limit-exceeded": (413, "The input is past a limit"),
    "invalid-request": (422, "The request is not valid"),
    "unauthorized": (401, "An API key is needed"),
    "forbidden": (403, "The request comes from elsewhere"),
    "not-found": (404, "Not found"),
    "missing-file": (422, "The server does not have this file"),
    "not-ready": (409, "The job has no result"),
    "cancelled": (409, "The job was cancelled"),
    "timed-out": (422, "The job ran out of time"),
    "out-of-memory": (422, "The job ran out of memory"),
    "crashed": (500, "The job crashed"),
    "internal-error": (500, "Foldry failed"),
    "queue-full": (429, "The queue is full"),
    "no-worker": (503, "No worker has this device"),
    "too-slow": (422, "The result misses --min-speedup"),
    "unavailable": (503, "The service is not available"),
}


class Problem(Document):
    """Why a request or a job failed."""

    type: str
    title: str
    status: int
    detail: str
    """The cause and the way out."""
    code: ProblemCode
    """The kind of problem, for programs to branch on."""

    @classmethod
    def of(cls, code: ProblemCode, detail: str, status: int | None = None) -> Self:
        usual_status, title = _STATUS_AND_TITLE[code]
        return cls(
            type=f"urn:foldry:problem:{code}",
            title=title,
            status=status or usual_status,
            detail=detail,
            code=code,
        )

    @classmethod
    def explaining(cls, error: "FoldryError | ServiceError") -> Self:
        return cls.of(error.code, error.message)


NO_MEMORY = (
    "The job could not allocate memory. "
    "Use smaller samples or shapes, or a machine with more memory."
)


class ServiceError(Exception):
    """A failure anywhere in the service. The message names the cause and the way out."""

    def __init__(self, code: ProblemCode, message: str) -> None:
        super().__init__(code, message)
        self.code: ProblemCode = code
        self.message = message

    def __str__(self) -> str:
        return self.message
