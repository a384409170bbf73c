"""Models and sample inputs, from and to the files that users have."""

from typing import TYPE_CHECKING

from foldry.formats.recognize import format_for, format_of
from foldry.startup import lazy_exports

if TYPE_CHECKING:
    from foldry.formats.onnx.encode import restore, skeleton, to_proto
    from foldry.formats.reading import Source, data_files, read
    from foldry.formats.samples import read_samples
    from foldry.formats.writing import write
else:  # ONNX's libraries take longer to import than a job on index expressions takes.
    __getattr__ = lazy_exports(
        __name__,
        {
            **dict.fromkeys(("restore", "skeleton", "to_proto"), "onnx.encode"),
            **dict.fromkeys(("Source", "data_files", "read"), "reading"),
            "read_samples": "samples",
            "write": "writing",
        },
    )

__all__ = [
    "Source",
    "data_files",
    "format_for",
    "format_of",
    "read",
    "read_samples",
    "restore",
    "skeleton",
    "to_proto",
    "write",
]
