"""What a job returns."""

import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING

from foldry.formats import format_for
from foldry.formats.saving import cannot_write, lay_out, save
from foldry_schemas.errors import FoldryError
from foldry_schemas.formats import FILE_TYPES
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
        """TVMScript, or the lines of index expressions."""
        raise FoldryError("cannot-comply", f"The result is {self._holds}; use `to_proto`.")

    @property
    def _holds(self) -> str:
        return FILE_TYPES[self.report.after.format].holds

    @abstractmethod
    def _write(self, path: Path, format: Format) -> list[Path]: ...


class TextResult(Result):
    def __init__(self, text: str, report: Report) -> None:
        super().__init__(report)
        self._text = text

    def to_text(self) -> str:
        return self._text

    def _write(self, path: Path, format: Format) -> list[Path]:
        content = self._text.encode()
        return save(lay_out(path, format, lambda name: {name: lambda file: file.write(content)}))
