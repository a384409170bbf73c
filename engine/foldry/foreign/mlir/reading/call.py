"""What the translation of one torch operator is written in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
import onnx_ir as ir

from foldry.foreign.mlir.document import Op, is_used, name_of
from foldry.foreign.mlir.tensors import Tensor, tensor_of
from foldry.foreign.translation import Translation, known
from foldry.graph.facts import NotKnown

Reader = Callable[..., Any]
"""Takes a `Call` and the operands: tensors as values, and all else as in Python."""
_R = TypeVar("_R", bound=Reader)
READERS: dict[str, Reader] = {}


@dataclass(frozen=True)
class Size:
    """An integer that depends on the input, as a tensor of shape [1]."""

    vector: ir.Value


def reads(names: str) -> Callable[[_R], _R]:
    def register(reader: _R) -> _R:
        READERS.update({n if n.startswith("prim") else f"aten.{n}": reader for n in names.split()})
        return reader

    return register


READERS["tensor_static_info_cast"] = lambda c, x: x


def dtype_of(value: ir.Value) -> ir.DataType:
    if value.dtype is None:
        raise NotKnown
    return value.dtype


def dims_of(value: ir.Value) -> list[int | None]:
    if value.shape is None:
        raise NotKnown
    return [dim if isinstance(dim, int) else None for dim in value.shape]


def rank_of(value: ir.Value) -> int:
    return len(dims_of(value))


def static(dims: Sequence[Any]) -> list[int]:
    known(all(isinstance(dim, int) for dim in dims))
    return list(dims)


class Manner(NamedTuple):
    mode: str | None = None
    widens: bool = False
    """Whether to compute on 16-bit floats through float32, for which there is always a kernel."""


class Call:
    def __init__(self, translation: Translation, op: Op, manner: Manner) -> None:
        self.translation, (self.mode, self.widens) = translation, manner
        self.result = tensor_of(op.results[0]) or Tensor(None, None)
        read = [n for n, value in enumerate(op.results) if is_used(value)]
        self.results_read = max(read, default=0) + 1
        """A reader may leave out the results after these."""
        self.op, self.multi_op = translation.op, translation.multi_op
        self.stem = name_of(op).partition(".")[2].partition(".")[0]
        """`add`, of `aten.add.Tensor`."""

    @property
    def dtype(self) -> ir.DataType:
        if self.result.dtype is None:
            raise NotKnown
        return self.result.dtype

    def tensor(self, given: Any, dtype: ir.DataType | None = None) -> ir.Value:
        """A tensor or a number, with the result's element type or this one."""
        dtype = dtype or self.dtype
        if isinstance(given, Size):
            given = self.op("Squeeze", given.vector, [0])
        if not isinstance(given, ir.Value):
            known(given is not None)
            with np.errstate(all="ignore"):
                return self.translation.constant(np.asarray(given).astype(dtype.numpy()))
        return given if given.dtype == dtype else self.cast(given, dtype)

    def cast(self, value: ir.Value, dtype: ir.DataType) -> ir.Value:
        result = self.op("Cast", value, to=int(dtype))
        result.dtype = dtype
        return result

    def sizes(self, entries: Sequence[int | Size]) -> ir.Value:
        if not any(isinstance(entry, Size) for entry in entries):
            return self.translation.constant(np.array(entries, np.int64))
        parts = [e.vector if isinstance(e, Size) else self.sizes([e]) for e in entries]
        return parts[0] if len(parts) == 1 else self.op("Concat", *parts, axis=0)

    def extent(self, value: ir.Value, axis: int) -> int | Size:
        if (dim := dims_of(value)[axis]) is not None:
            return dim
        return Size(self.op("Gather", self.op("Shape", value), [axis % rank_of(value)]))

    def extents(self, value: ir.Value) -> list[int | Size]:
        return [self.extent(value, axis) for axis in range(rank_of(value))]

    def reshape(self, value: ir.Value, entries: Sequence[int | Size]) -> ir.Value:
        copies_none = -1 not in entries and not all(isinstance(e, int) and e for e in entries)
        known(-1 not in entries or 0 not in entries)
        return self.op("Reshape", value, self.sizes(entries), allowzero=1 if copies_none else None)

    def filled(self, entries: Sequence[int | Size], fill: Any) -> ir.Value:
        element = self.tensor(fill)
        if element.const_value is None:
            return self.op("Expand", element, self.sizes(entries))
        value = element.const_value.numpy().reshape(1)
        return self.op("ConstantOfShape", self.sizes(entries), value=value)
