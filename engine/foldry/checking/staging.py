"""Models as files for the runtime, with each weight of the original written only once."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import onnx_ir as ir

from foldry.formats.onnx.encode import detach
from foldry.formats.onnx.external import refer, unrefer
from foldry.formats.onnx.slots import replace_tensors
from foldry.formats.onnx.walk import tensors
from foldry.weights import StoredTensor

_INLINE_BYTES = 1 << 14
"""Shape inference reads shapes, axes and split sizes, but not from external data."""
_ALIGNMENT = 64
_SHARED = "shared"


class Stage:
    """A folder for one original and for the models that share its tensors."""

    def __init__(self, original: ir.Model, scratch: Path) -> None:
        scratch.mkdir(parents=True, exist_ok=True)
        self._folder = Path(tempfile.mkdtemp(prefix="check-", dir=scratch))
        self.close = weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        # Holding the tensors keeps their ids from being reused.
        self._shared: dict[int, tuple[ir.TensorProtocol, int]] = {}

        def share(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
            large = tensor.dtype != ir.DataType.STRING and tensor.nbytes >= _INLINE_BYTES
            if large and id(tensor) not in self._shared:
                self._shared[id(tensor)] = tensor, _append(tensor, file)
            return tensor

        with (self._folder / _SHARED).open("wb") as file:
            replace_tensors(original, share)
            self.weight_bytes = file.tell()

    @contextmanager
    def file(self, model: ir.Model) -> Iterator[Path]:
        """The model as a file, which lasts as long as the context."""
        detached = detach(model)
        with (
            tempfile.NamedTemporaryFile(dir=self._folder) as own,
            tempfile.NamedTemporaryFile(dir=self._folder, suffix=".onnx") as graph,
        ):
            for proto in tensors(detached.proto):
                if (weight := detached.weight_of(proto)) is None:
                    continue
                if id(weight) in self._shared:
                    refer(proto, _SHARED, self._shared[id(weight)][1], weight.nbytes)
                elif weight.nbytes >= _INLINE_BYTES:
                    refer(proto, Path(own.name).name, _append(weight, own), weight.nbytes)
                else:
                    unrefer(proto)
                    proto.raw_data = weight.tobytes()
            graph.write(detached.proto.SerializeToString())
            own.flush()
            graph.flush()
            yield Path(graph.name)


def _append(tensor: ir.TensorProtocol, file: IO[bytes]) -> int:
    file.write(bytes(-file.tell() % _ALIGNMENT))
    offset = file.tell()
    if isinstance(tensor, StoredTensor):
        tensor.tofile(file)
    else:
        file.write(tensor.tobytes())
    return offset
