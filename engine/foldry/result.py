"""What a job returns."""

import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING

from foldry.formats import format_for
from foldry.formats.saving import cannot_write, lay_out, save
from foldry_schemas.errors import FoldryError
from foldry_schemas.formats import BINARY, FILE_TYPES
from foldry_schemas.options import Format
from foldry_schemas.report import Report

if TYPE_CHECKING:
    import onnx


class Result(ABC):
    """What was optimized, and its report."""

    def __init__(self, report: Report) -> None:
        self.report = report

    def save(self, path: str | os.PathLike[str]) -> list[Path]:
        """Write the result in the input's layout, and return the files made, the model's first.

        The format is that of the option `to`, else of the path's suffix, else of the input.
        """
        format = self.report.options.to or format_for(path) or self.report.after.format
        if FILE_TYPES[format].holds != self._holds:
            suffix = FILE_TYPES[self.report.after.format].suffix
            reason = f"the result is {self._holds}. Name it *{suffix}, or use the option `to`"
            raise cannot_write(Path(path), reason)
        return self._write(Path(path), format)

    def to_proto(self) -> "onnx.ModelProto":
        """An ONNX model with all its weights in memory."""
        raise FoldryError("cannot-comply", f"The result is {self._holds}; use `to_text`.")

    def to_text(self) -> str:
        """TVMScript, MLIR, or the lines of index expressions."""
        raise FoldryError("cannot-comply", f"The result is {self._holds}; use `save`.")

    @property
    def _holds(self) -> str:
        return FILE_TYPES[self.report.after.format].holds

    @abstractmethod
    def _write(self, path: Path, format: Format) -> list[Path]: ...


class FileResult(Result):
    """A result that is written already, and so has one format."""

    def __init__(self, content: bytes, report: Report) -> None:
        super().__init__(report)
        self._content = content

    def to_text(self) -> str:
        is_text = FILE_TYPES[self.report.after.format].media_type != BINARY
        return self._content.decode() if is_text else super().to_text()

    def _write(self, path: Path, format: Format) -> list[Path]:
        if format != self.report.after.format:
            raise cannot_write(path, f"the job must be run with the option to={format!r}")
        content = self._content
        return save(lay_out(path, format, lambda name: {name: lambda file: file.write(content)}))
