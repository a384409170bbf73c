"""Failures that Foldry explains to its caller."""

from typing import Literal

ErrorCode = Literal[
    "invalid-model",
    "invalid-inputs",
    "invalid-options",
    "limit-exceeded",
    "cannot-comply",
]


class FoldryError(Exception):
    """A job that cannot be done. The message names the cause and the way out.

    `cannot-comply` means that the request is well formed but impossible for this model, such as
    an opset that lacks one of its operators.
    """

    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(code, message)
        self.code: ErrorCode = code
        self.message = message

    def __str__(self) -> str:
        return self.message
