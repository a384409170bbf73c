"""Finds the stored tensor that equals another, reading as little of each as it can."""

import hashlib
from collections.abc import Callable, Hashable

import onnx_ir as ir

from foldry.graph.facts import literal
from foldry.weights import SMALL_BYTES, StoredTensor

_HEAD_BYTES = 256


class Constants:
    def __init__(self) -> None:
        self._by_start: dict[Hashable, list[ir.Value]] = {}

    def intern(self, value: ir.Value, is_visible: Callable[[ir.Value], bool]) -> ir.Value:
        """The first visible constant with the same bits; the value itself if it is the first."""
        tensor = literal(value)
        if tensor.dtype == ir.DataType.STRING:
            return value
        key = tensor.dtype, tensor.shape.numpy(), _start(tensor)
        alike = self._by_start.setdefault(key, [])
        for other in alike:
            if other is value or (is_visible(other) and _same_bits(value, other)):
                return other
        alike[:] = [other for other in alike if other.graph is not None or is_visible(other)]
        alike.append(value)
        return value


def _start(tensor: ir.TensorProtocol) -> bytes:
    if tensor.nbytes < SMALL_BYTES:
        return tensor.tobytes()
    if isinstance(tensor, StoredTensor):
        return tensor.read(0, _HEAD_BYTES).tobytes()
    return tensor.tobytes()[:_HEAD_BYTES]


def _same_bits(value: ir.Value, other: ir.Value) -> bool:
    return literal(value).nbytes < SMALL_BYTES or _digest(value) == _digest(other)


def _digest(value: ir.Value) -> bytes:
    if "digest" not in value.meta:
        tensor, digest = literal(value), hashlib.sha256()
        for chunk in tensor.chunks() if isinstance(tensor, StoredTensor) else [tensor.tobytes()]:
            digest.update(chunk)
        value.meta["digest"] = digest.digest()
    return bytes(value.meta["digest"])
