"""Finds the stored tensor that equals another, reading as little of each as it can."""

import hashlib
import math
from collections.abc import Callable, Hashable

import onnx_ir as ir

from foldry.graph.facts import literal
from foldry.weights import StoredTensor

_HEAD_BYTES = _FEW_ELEMENTS = 256


class Constants:
    def __init__(self) -> None:
        self._by_start: dict[Hashable, list[ir.Value]] = {}

    def intern(self, value: ir.Value, is_visible: Callable[[ir.Value], bool]) -> ir.Value:
        """The first visible constant with the same bits; the value itself if it is the first."""
        tensor = literal(value)
        if tensor.dtype == ir.DataType.STRING:
            return value
        dims = tensor.shape.numpy()
        small = math.prod(dims) <= _FEW_ELEMENTS
        key = tensor.dtype, dims, tensor.tobytes() if small else _start(tensor)
        alike = self._by_start.setdefault(key, [])
        for other in alike:
            if other is value or (
                is_visible(other) and (small or _digest(value) == _digest(other))
            ):
                return other
        alike[:] = [other for other in alike if other.graph is not None or is_visible(other)]
        alike.append(value)
        value.meta["interned"] = True
        return value


def is_interned(value: ir.Value) -> bool:
    return "interned" in value.meta.data


def _start(tensor: ir.TensorProtocol) -> bytes:
    if isinstance(tensor, StoredTensor):
        return tensor.read(0, _HEAD_BYTES).tobytes()
    return tensor.tobytes()[:_HEAD_BYTES]


def _digest(value: ir.Value) -> bytes:
    if "digest" not in value.meta:
        tensor, digest = literal(value), hashlib.sha256()
        for chunk in tensor.chunks() if isinstance(tensor, StoredTensor) else [tensor.tobytes()]:
            digest.update(chunk)
        value.meta["digest"] = digest.digest()
    return bytes(value.meta["digest"])
