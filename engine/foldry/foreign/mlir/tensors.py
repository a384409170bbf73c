"""Tensor types and literals, between MLIR and NumPy."""

import binascii
import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir
from torch_mlir import ir as mlir

from foldry.foreign.mlir.document import Op, Value
from foldry.graph.facts import NotKnown
from foldry.weights import Array

_T = ir.DataType
_ELEMENTS = {
    "f16": _T.FLOAT16, "bf16": _T.BFLOAT16, "f32": _T.FLOAT, "f64": _T.DOUBLE, "i1": _T.BOOL,
    "si8": _T.INT8, "si16": _T.INT16, "si32": _T.INT32, "si64": _T.INT64,
    "ui8": _T.UINT8, "ui16": _T.UINT16, "ui32": _T.UINT32, "ui64": _T.UINT64,
}  # fmt: skip
_SPELLING = {dtype: name for name, dtype in _ELEMENTS.items()}
TORCH_CODES = {
    _T.UINT8: 0, _T.INT8: 1, _T.INT16: 2, _T.INT32: 3, _T.INT64: 4, _T.FLOAT16: 5, _T.FLOAT: 6,
    _T.DOUBLE: 7, _T.BOOL: 11, _T.BFLOAT16: 15,
}  # fmt: skip
HALVES = (_T.FLOAT16, _T.BFLOAT16)
LITERAL = "torch.vtensor.literal"
RETYPE = "torch.tensor_static_info_cast"
_TYPE = re.compile(r"!torch\.vtensor(?:<(?:\*|\[([\d?,]*)\]),(\w+)>)?")
_ALIGNMENT_BYTES = 4
"""A resource is printed after its alignment."""


class Tensor(NamedTuple):
    """What a type says about a tensor with value semantics."""

    dtype: ir.DataType | None
    dims: tuple[int | None, ...] | None

    @property
    def size(self) -> int:
        """Counting 1 for each extent that is not known."""
        return math.prod(1 if dim is None else dim for dim in self.dims or ())

    @property
    def static_dims(self) -> tuple[int, ...]:
        if self.dims is None or None in self.dims:
            raise NotKnown
        return tuple(dim or 0 for dim in self.dims)

    @property
    def spelling(self) -> str:
        dims = ",".join("?" if dim is None else str(dim) for dim in self.dims or ())
        element = _SPELLING[self.dtype] if self.dtype else "unk"
        return f"!torch.vtensor<{'*' if self.dims is None else f'[{dims}]'},{element}>"


def tensor_of(value: Value) -> Tensor | None:
    """None for all else: numbers, lists, mutable tensors, and elements that Foldry lacks."""
    return _parsed(str(value.type))


@lru_cache(4096)
def _parsed(spelling: str) -> Tensor | None:
    found = _TYPE.fullmatch(spelling)
    if not found or found[2] not in (None, "unk", *_ELEMENTS):
        return None
    if found[1] is None:
        return Tensor(_ELEMENTS.get(found[2]), None)
    dims = tuple(None if dim == "?" else int(dim) for dim in found[1].split(",") if dim)
    return Tensor(_ELEMENTS.get(found[2]), dims)


def is_splat(literal: Op) -> bool:
    stored = literal.attributes["value"]
    return isinstance(stored, mlir.DenseElementsAttr) and stored.is_splat


def contents(literal: Op) -> Array:
    """A splat is a view of its one element. Raises `NotKnown` where the data was left out."""
    declared, stored = tensor_of(literal.result), literal.attributes["value"]
    if declared is None or declared.dtype is None:
        raise NotKnown
    element, dims = declared.dtype.numpy(), declared.static_dims
    if not isinstance(stored, mlir.DenseElementsAttr):
        raw = _resource(literal)
        if len(raw) != declared.size * element.itemsize:
            raise NotKnown
        return np.frombuffer(raw, element).reshape(dims)
    if declared.dtype == _T.BFLOAT16:
        flat = _bfloats(str(stored))
        return np.broadcast_to(flat[0], dims) if stored.is_splat else flat.reshape(dims)
    view = np.asarray(memoryview(stored))
    if stored.is_splat:
        return np.broadcast_to(np.array(view[(0,) * view.ndim]).view(element), dims)
    return view.view(element).copy()


def _resource(literal: Op) -> memoryview:
    """The bindings show a resource only by printing an operation that stands alone."""
    text = literal.clone(False).operation.get_asm(binary=True)
    start = text.rfind(b': "0x')
    if start < 0:
        raise NotKnown
    digits = memoryview(text)[start + len(': "0x') : text.rindex(b'"')]
    return memoryview(binascii.unhexlify(digits))[_ALIGNMENT_BYTES:]


def _bfloats(printed: str) -> Array:
    """The bindings have no buffer of bfloat16."""
    element, inside = _T.BFLOAT16.numpy(), printed[len("dense<") : printed.index(">")]
    if inside.startswith('"'):
        return np.frombuffer(bytes.fromhex(inside[3:-1]), element)
    numbers = [
        np.uint16(int(word, 16)).view(element) if word.startswith("0x") else float(word)
        for word in re.findall(r"[^\s\[\],]+", inside)
    ]
    return np.array(numbers, element)


def is_spread(array: Array) -> bool:
    """Whether the array is a view of one element."""
    steps = zip(array.strides, array.shape, strict=True)
    return array.size > 0 and all(stride == 0 or extent == 1 for stride, extent in steps)


def seed(array: Array) -> Array:
    """A splat's element, at the splat's rank."""
    return np.array(array[(slice(1),) * array.ndim])


def new_literal(array: Array) -> Value:
    """At the current insertion point. MLIR stores equal elements as a splat."""
    dtype = ir.DataType.from_numpy(array.dtype)
    data = np.ascontiguousarray(seed(array) if is_spread(array) else array).reshape(-1)
    stored = mlir.DenseElementsAttr.get(
        data if dtype == _T.BOOL else data.view(f"u{data.itemsize}"),
        type=mlir.RankedTensorType.get([*array.shape], mlir.Type.parse(_SPELLING[dtype])),
    )
    return create(LITERAL, [], Tensor(dtype, array.shape).spelling, value=stored)


def retyped(value: Value, like: Value) -> Value:
    """The tensor under another type, which may say more or less about its shape."""
    return value if value.type == like.type else create(RETYPE, [value], str(like.type))


def create(name: str, operands: Sequence[Value], result: str, **attributes: Any) -> Value:
    return mlir.Operation.create(name, [mlir.Type.parse(result)], operands, attributes).result
