"""Models as files for the runtime, with each weight of the original written only once."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import onnx_ir as ir

from foldry.checking.graphs import all_graphs
from foldry.weights import StoredTensor

_INLINE_BYTES = 1 << 14
"""Shape inference reads shapes, axes and split sizes, but not from external data."""
_ALIGNMENT = 64


class Stage:
    """A folder for one original and for the models that share its tensors."""

    def __init__(self, original: ir.Model, scratch: Path) -> None:
        scratch.mkdir(parents=True, exist_ok=True)
        self._folder = Path(tempfile.mkdtemp(prefix="check-", dir=scratch))
        self.close = weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        # Holding the tensors keeps their ids from being reused.
        self._shared: dict[int, tuple[ir.TensorProtocol, int]] = {}
        with (self._folder / "shared").open("wb") as file:
            for tensor, _ in _large_tensors(original):
                if id(tensor) not in self._shared:
                    self._shared[id(tensor)] = tensor, _append(tensor, file)
            self.weight_bytes = file.tell()

    @contextmanager
    def file(self, model: ir.Model) -> Iterator[Path]:
        """The model as a file, which lasts as long as the context."""
        model = model.clone()
        with (
            tempfile.NamedTemporaryFile(dir=self._folder) as own,
            tempfile.NamedTemporaryFile(dir=self._folder, suffix=".onnx") as graph,
        ):
            for tensor, replace in _large_tensors(model):
                if id(tensor) in self._shared:
                    replace(_pointer(tensor, "shared", self._shared[id(tensor)][1]))
                else:
                    replace(_pointer(tensor, Path(own.name).name, _append(tensor, own)))
            graph.write(ir.to_proto(model).SerializeToString())
            own.flush()
            graph.flush()
            yield Path(graph.name)


def _large_tensors(
    model: ir.Model,
) -> Iterator[tuple[ir.TensorProtocol, Callable[[ir.TensorProtocol], None]]]:
    """Each large tensor, with a way to put another in its place."""
    for graph in all_graphs(model):
        for value in graph.initializers.values():
            if value.const_value is not None and _is_large(value.const_value):
                yield value.const_value, partial(setattr, value, "const_value")
        for node in graph:
            constant = node.attributes.get("value") if node.op_type == "Constant" else None
            if constant is not None and not constant.is_ref() and _is_large(constant.value):
                yield constant.value, partial(_set_constant, node)


def _set_constant(node: ir.Node, tensor: ir.TensorProtocol) -> None:
    node.attributes["value"] = ir.AttrTensor("value", tensor)


def _is_large(tensor: ir.TensorProtocol) -> bool:
    return tensor.dtype != ir.DataType.STRING and tensor.nbytes >= _INLINE_BYTES


def _append(tensor: ir.TensorProtocol, file: IO[bytes]) -> int:
    file.write(bytes(-file.tell() % _ALIGNMENT))
    offset = file.tell()
    if isinstance(tensor, StoredTensor):
        tensor.tofile(file)
    else:
        file.write(tensor.tobytes())
    return offset


def _pointer(tensor: ir.TensorProtocol, location: str, offset: int) -> ir.ExternalTensor:
    shape = ir.Shape(tensor.shape)
    return ir.ExternalTensor(
        location, offset, tensor.nbytes, tensor.dtype, shape=shape, name=tensor.name or ""
    )
