"""Tensors that stay in a file until someone reads them."""

import contextlib
import io
import math
import os
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from typing import IO, Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from foldry_schemas.errors import FoldryError

Array = NDArray[Any]

SMALL_BYTES = 4096
"""Tensors below this size are kept in memory."""
_CHUNK_BYTES = 1 << 22


class WeightFile:
    """An open file of weights, which stays readable if its path is replaced or removed."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._lock = threading.RLock()
        weakref.finalize(self, file.close)
        self._version = self._current_version()

    @property
    def size(self) -> int:
        return self._version[0]

    def read(self, offset: int, count: int) -> NDArray[np.uint8]:
        data = np.empty(count, np.uint8)
        done = 0
        while done < count and (step := self._read_into(data.data[done:], offset + done)):
            done += step
        self._require_unchanged(complete=done == count)
        return data

    def chunks(self, offset: int, count: int) -> Iterator[memoryview]:
        for done in range(0, count, _CHUNK_BYTES):
            yield self.read(offset + done, min(_CHUNK_BYTES, count - done)).data

    def copy(self, offset: int, count: int, target: IO[bytes]) -> None:
        """Write a range to `target`, inside the kernel where the system can."""
        done = 0
        if hasattr(os, "copy_file_range") and isinstance(target, io.BufferedWriter):
            target.flush()
            files = self._file.fileno(), target.fileno()
            # Some file systems decline. A real failure shows again in the plain write below.
            with contextlib.suppress(OSError):
                while step := os.copy_file_range(*files, count - done, offset + done):
                    done += step
            self._require_unchanged()
        target.writelines(self.chunks(offset + done, count - done))

    def append(self, chunks: Iterable[bytes | memoryview]) -> int:
        """Add data at the end, and return its offset."""
        with self._lock:
            offset = self._file.seek(0, os.SEEK_END)
            self._file.writelines(chunks)
            self._file.flush()
            self._version = self._current_version()
            return offset

    def _read_into(self, buffer: memoryview, offset: int) -> int:
        if hasattr(os, "preadv"):  # Safe across a fork, where the position is shared.
            return os.preadv(self._file.fileno(), [buffer], offset)
        with self._lock:
            self._file.seek(offset)
            data = self._file.read(min(len(buffer), _CHUNK_BYTES))
        buffer[: len(data)] = data
        return len(data)

    def _current_version(self) -> tuple[int, int]:
        status = os.fstat(self._file.fileno())
        return status.st_size, status.st_mtime_ns

    def _require_unchanged(self, *, complete: bool = True) -> None:
        with self._lock:
            if not complete or self._current_version() != self._version:
                raise FoldryError(
                    "invalid-model",
                    "The model's file was overwritten while its weights were in use. "
                    "Optimize it again, and leave it as it is until the result is saved.",
                )


class StoredTensor(ir.LazyTensor):
    """Little-endian raw data at an offset in a file.

    Nothing is mapped or cached, so memory holds only the weights that are being worked on.
    """

    def __init__(
        self,
        file: WeightFile,
        offset: int,
        dtype: ir.DataType,
        shape: ir.Shape,
        name: str | None = None,
    ) -> None:
        super().__init__(partial(_load, file, offset, dtype, shape), dtype, shape, name=name)
        self.file, self.offset = file, offset

    def __repr__(self) -> str:
        return f"{self._repr_base()}(offset={self.offset}, name={self.name!r})"

    def read(self, start: int, count: int) -> NDArray[np.uint8]:
        return self.file.read(self.offset + start, min(count, self.nbytes - start))

    def chunks(self) -> Iterator[memoryview]:
        return self.file.chunks(self.offset, self.nbytes)

    def tobytes(self) -> bytes:
        return self.read(0, self.nbytes).tobytes()

    def tofile(self, file: IO[bytes]) -> None:
        self.file.copy(self.offset, self.nbytes, file)


def _load(file: WeightFile, offset: int, dtype: ir.DataType, shape: ir.Shape) -> ir.TensorProtocol:
    data = file.read(offset, byte_count(dtype, shape.numpy()))
    if dtype.bitwidth < 8:
        return ir.PackedTensor(data, dtype, shape=shape)
    return ir.Tensor(data.view(dtype.numpy()).reshape(shape.numpy()), dtype)


def byte_count(dtype: ir.DataType, dims: Iterable[int]) -> int:
    """The size of a tensor's raw data, in which elements narrower than a byte are packed."""
    return (math.prod(dims) * dtype.bitwidth + 7) // 8


class Spill:
    """A temporary file for the weights that rewrites compute."""

    @cached_property
    def file(self) -> WeightFile:
        return WeightFile(tempfile.TemporaryFile())

    def keep(self, array: Array) -> ir.TensorProtocol:
        # `ir.tensor` tries several protocols first, which is slow.
        tensor = ir.Tensor(array) if array.dtype.kind in "biuf" else ir.tensor(array)
        if array.nbytes < SMALL_BYTES or array.dtype.kind in "OSU" or tensor.dtype.bitwidth < 8:
            return tensor
        offset = self.file.append([np.ascontiguousarray(array).reshape(-1).view(np.uint8).data])
        return StoredTensor(self.file, offset, tensor.dtype, ir.Shape(array.shape))
