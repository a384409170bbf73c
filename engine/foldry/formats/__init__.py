"""Models and sample inputs, from and to the files that users have."""

from foldry.formats.onnx.encode import restore, skeleton, to_proto
from foldry.formats.reading import Source, data_files, read
from foldry.formats.recognize import format_for
from foldry.formats.samples import read_samples
from foldry.formats.writing import write

__all__ = [
    "Source",
    "data_files",
    "format_for",
    "read",
    "read_samples",
    "restore",
    "skeleton",
    "to_proto",
    "write",
]
