"""From a path or a proto to the graph IR."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import onnx
import onnx_ir as ir

from foldry.formats.archive import Archive, open_zip
from foldry.formats.errors import UnreadableError, blaming
from foldry.formats.folder import Folder, open_file
from foldry.formats.onnx import binary, text
from foldry.formats.onnx.decode import decode
from foldry.formats.onnx.external import ExternalData
from foldry.formats.recognize import recognize
from foldry.formats.writing import protect_input
from foldry.weights import WeightFile
from foldry_schemas.formats import FILE_TYPES, GRAPH_FORMATS
from foldry_schemas.options import Format


@dataclass
class Source:
    """A model as it was read."""

    model: ir.Model
    format: Format
    external_data: bool
    """Whether it kept weights in files of their own."""
    notes: list[str]
    """What reading changed, for the report."""


def read(model: str | os.PathLike[str] | onnx.ModelProto) -> Source:
    """Read and validate a model, leaving the large weights of a file on disk."""
    if isinstance(model, onnx.ModelProto):
        with blaming("The model"):
            return _read_proto(model)
    path = Path(model)
    folder = Folder(path)
    source = _read_path(path, folder)
    protect_input(source.model, path, folder.opened.values())
    return source


def data_files(path: str | os.PathLike[str]) -> dict[str, Path]:
    """The files beside a model that hold its weights, by the location that it calls them."""
    folder = Folder(Path(path))
    _read_path(Path(path), folder)
    return folder.opened


def _read_proto(given: onnx.ModelProto) -> Source:
    def refuse(location: str) -> IO[bytes]:
        raise UnreadableError(
            f"keeps weights in {location!r}, but a ModelProto has no folder to look in. "
            "Give the model's path, or load it with its external data."
        )

    proto = onnx.ModelProto()
    proto.CopyFrom(given)
    model, notes = decode(proto, ExternalData(refuse))
    return Source(model, "onnx", False, notes)


def _read_path(path: Path, folder: Folder) -> Source:
    with blaming(repr(path.name or str(path))), open_file(path) as file:
        if recognize(file, path.name) != "zip":
            return _read_file(file, path.name, folder.open)
        with open_zip(file) as zipped:
            archive = Archive(zipped)
            name = archive.model.name
            with blaming(f"{name!r} in {path.name!r}"), archive.open(name) as member:
                return _read_file(member, name, archive.open)


def _read_file(file: IO[bytes], name: str, open_beside: Callable[[str], IO[bytes]]) -> Source:
    format = recognize(file, name)
    if format == "zip":
        raise UnreadableError("is itself a zip. Zip the model only once.")
    if format not in GRAPH_FORMATS:
        raise UnreadableError(f"holds {FILE_TYPES[format].holds}. Give that file by itself.")
    if format == "onnxtxt":
        proto, data = text.parse(file), ExternalData(open_beside)
    else:
        own_file = WeightFile(os.fdopen(os.dup(file.fileno()), "rb"))
        proto, data = binary.parse(file, name), ExternalData(open_beside, own_file)
    model, notes = decode(proto, data)
    return Source(model, format, data.used, notes)
