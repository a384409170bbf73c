"""Tensors that stay in a file until someone reads them."""

import os
import tempfile
import weakref
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

Array = NDArray[Any]

SMALL_BYTES = 4096
"""Tensors below this size are kept in memory."""
_CHUNK_BYTES = 1 << 22


class WeightFile:
    """An open file of weights, which stays readable if its path is replaced or removed."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        weakref.finalize(self, file.close)

    def read_into(self, buffer: memoryview, offset: int) -> None:
        while buffer:
            count = os.preadv(self._file.fileno(), [buffer], offset)
            if not count:
                raise OSError("a weight file became shorter while it was in use")
            buffer, offset = buffer[count:], offset + count

    def append(self, data: memoryview) -> int:
        offset = self._file.seek(0, os.SEEK_END)
        self._file.write(data)
        self._file.flush()
        return offset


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
        super().__init__(self._load, dtype, shape, name=name)
        self.file, self.offset = file, offset

    def read(self, start: int, count: int) -> NDArray[np.uint8]:
        data = np.empty(min(count, self.nbytes - start), np.uint8)
        self.file.read_into(data.data, self.offset + start)
        return data

    def chunks(self) -> Iterator[memoryview]:
        for start in range(0, self.nbytes, _CHUNK_BYTES):
            yield self.read(start, _CHUNK_BYTES).data

    def tofile(self, file: IO[bytes]) -> None:
        file.writelines(self.chunks())

    def _load(self) -> ir.TensorProtocol:
        data = self.read(0, self.nbytes)
        if self.dtype.bitwidth < 8:
            return ir.PackedTensor(data, self.dtype, shape=self.shape)
        return ir.Tensor(data.view(self.dtype.numpy()).reshape(self.shape.numpy()), self.dtype)


class Spill:
    """A temporary file for the weights that rewrites compute."""

    def __init__(self) -> None:
        self._file: WeightFile | None = None

    def keep(self, array: Array) -> ir.TensorProtocol:
        tensor = ir.tensor(array)
        if array.nbytes < SMALL_BYTES or array.dtype.kind in "OSU" or tensor.dtype.bitwidth < 8:
            return tensor
        if self._file is None:
            self._file = WeightFile(tempfile.TemporaryFile())  # noqa: SIM115
        offset = self._file.append(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        return StoredTensor(self._file, offset, tensor.dtype, ir.Shape(array.shape))
