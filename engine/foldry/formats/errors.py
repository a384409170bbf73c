"""How readers say what is wrong with a file, without each having to know its name."""

from collections.abc import Iterator
from contextlib import contextmanager

from foldry_schemas.errors import ErrorCode, FoldryError


class UnreadableError(Exception):
    """The rest of a sentence that starts with the file's name, such as "is empty."."""

    def __init__(self, complaint: str, code: ErrorCode = "invalid-model") -> None:
        super().__init__(complaint)
        self.code: ErrorCode = code


def malformed(fault: str) -> UnreadableError:
    return UnreadableError(f"is not a valid model: {fault}. Export it again.")


@contextmanager
def blaming(subject: str, code: ErrorCode | None = None) -> Iterator[None]:
    """Turn complaints and the system's errors into a `FoldryError` about `subject`."""
    try:
        yield
    except UnreadableError as error:
        raise FoldryError(code or error.code, f"{subject} {error}") from None
    except OSError as error:
        message = f"{subject} cannot be read: {error.strerror or 'input/output error'}."
        raise FoldryError(code or "invalid-model", message) from None
