"""What can go wrong in a command, as a problem document and an exit code."""

from pydantic import ValidationError

from foldry_schemas.base import in_sentences
from foldry_schemas.errors import FoldryError
from foldry_schemas.problem import NO_MEMORY, Problem, ProblemCode, ServiceError

EXPECTED = (FoldryError, ServiceError, OSError, MemoryError, ValidationError)
SOME_JOBS_FAILED = 7

_EXIT_CODES: dict[ProblemCode, int] = {
    "invalid-options": 2,
    "invalid-request": 2,
    "invalid-model": 3,
    "invalid-inputs": 3,
    "cannot-comply": 4,
    "limit-exceeded": 4,
    "timed-out": 4,
    "out-of-memory": 4,
    "unavailable": 5,
    "queue-full": 5,
    "no-worker": 5,
    "missing-file": 5,
    "not-found": 5,
    "too-slow": 6,
    "unauthorized": 8,
    "forbidden": 8,
}


def exit_code(code: ProblemCode) -> int:
    return _EXIT_CODES.get(code, 1)


def problem_of(
    error: FoldryError | ServiceError | OSError | MemoryError | ValidationError,
) -> Problem:
    if isinstance(error, MemoryError):
        return Problem.of("out-of-memory", NO_MEMORY)
    if isinstance(error, ValidationError):
        return Problem.of("invalid-request", in_sentences(error.errors()))
    if isinstance(error, OSError):
        cause = f"{error.filename}: {error.strerror}." if error.filename else str(error)
        return Problem.of("unavailable", as_text(cause))
    return Problem.of(error.code, as_text(error.message))


def as_text(name: str) -> str:
    """A file's name need not be UTF-8, which JSON has to be."""
    return name.encode(errors="replace").decode()
