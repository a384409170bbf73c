"""Tensors whose data lies elsewhere: making such references, and following them with care."""

from collections.abc import Callable
from pathlib import PurePosixPath
from typing import IO

import onnx
import onnx_ir as ir

from foldry.formats.errors import UnreadableError, malformed
from foldry.formats.folder import stays_inside
from foldry.formats.recognize import LFS_POINTER, LFS_SIGNATURE
from foldry.weights import SMALL_BYTES, Spill, StoredTensor, WeightFile

OWN_FILE = "\0"
"""The location of data that was left where it lies in the model's own file."""
_MAX_OPEN_FILES = 64


def refer(tensor: onnx.TensorProto, location: str, offset: int, length: int) -> None:
    """Say that a tensor's data lies in a file."""
    tensor.ClearField("external_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in (("location", location), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))


def unrefer(tensor: onnx.TensorProto) -> None:
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")


def reference(tensor: onnx.TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


class ExternalData:
    """The files that one model refers to."""

    def __init__(
        self, open_beside: Callable[[str], IO[bytes]], own_file: WeightFile | None = None
    ) -> None:
        self._open_beside = open_beside
        self._spill = Spill()
        # The file, start and size of each location.
        self._spans = {OWN_FILE: (own_file, 0, own_file.size)} if own_file else {}

    @property
    def used(self) -> bool:
        return any(location != OWN_FILE for location in self._spans)

    def resolve(self, tensor: onnx.TensorProto, size: int) -> None:
        """Check a reference to `size` bytes, and read them into the tensor if they are few."""
        entries = reference(tensor)
        location = entries.get("location", "")
        offset, length = (_number(entries, key, tensor.name) for key in ("offset", "length"))
        if length not in (0, size):
            raise malformed(f"tensor {tensor.name!r} needs {size:,} bytes but has {length:,}")
        file, start, available = self._span(location)
        if offset + size > available:
            raise UnreadableError(
                f"needs {offset + size:,} bytes of {location!r}, which has {available:,}. "
                "That file is truncated or belongs to another model; copy or download it again."
            )
        if size < SMALL_BYTES:
            unrefer(tensor)
            tensor.raw_data = file.read(start + offset, size).tobytes()
        else:
            refer(tensor, location, offset, size)

    def stored(self, tensor: ir.ExternalTensor) -> StoredTensor:
        """The tensor for a reference that `resolve` accepted."""
        file, start, _ = self._span(str(tensor.location))
        offset = start + (tensor.offset or 0)
        stored = StoredTensor(file, offset, tensor.dtype, tensor.shape, tensor.name)
        stored.doc_string = tensor.doc_string
        stored.metadata_props.update(tensor.metadata_props)
        return stored

    def _span(self, location: str) -> tuple[WeightFile, int, int]:
        if location not in self._spans:
            if not stays_inside(location):
                raise UnreadableError(
                    f"keeps weights in {location!r}, which is not a path inside the model's "
                    "folder. Save the model with its data beside it."
                )
            plain = str(PurePosixPath(location))
            if plain not in self._spans:  # However it is spelled, a file is unpacked once.
                self._spans[plain] = self._open(plain)
            self._spans[location] = self._spans[plain]
        return self._spans[location]

    def _open(self, location: str) -> tuple[WeightFile, int, int]:
        handle = self._open_beside(location)
        file = WeightFile(handle)
        if handle.read(len(LFS_SIGNATURE)) == LFS_SIGNATURE:
            raise UnreadableError(f"keeps weights in {location!r}, which {LFS_POINTER}")
        if len(self._spans) < _MAX_OPEN_FILES:
            return file, 0, file.size
        # A file for each tensor would pass the system's limit on open files.
        return self._spill.file, self._spill.file.append(file.chunks(0, file.size)), file.size


def _number(entries: dict[str, str], key: str, tensor: str) -> int:
    text = entries.get(key, "0")
    if not text.isdecimal() or len(text) > 20:
        raise malformed(f"the data of tensor {tensor!r} has the {key} {text[:40]!r}")
    return int(text)
