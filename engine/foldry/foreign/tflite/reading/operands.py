"""What the translation of one operator is written in."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from foldry.foreign.tflite.subgraphs import Operator, Tensor
from foldry.foreign.tflite.vocabulary import (
    CHANNELS_FIRST,
    CHANNELS_LAST,
    CLAMPS,
    FUSED_ACTIVATIONS,
)
from foldry.foreign.translation import Translation, known
from foldry.graph.facts import NotKnown
from foldry.weights import Array


class Operands:
    """Quantized tensors are presented as the real numbers that they stand for."""

    def __init__(
        self, t: Translation, source: Operator, wired: Mapping[int, ir.Value], feeds_a_layer: bool
    ) -> None:
        self.t, self.source, self.wired, self._feeds_a_layer = t, source, wired, feeds_a_layer
        self.op, self.option = t.op, source.option

    def has(self, position: int) -> bool:
        return position < len(self.source.inputs) and self.source.inputs[position] is not None

    def tensor(self, position: int) -> Tensor:
        if not self.has(position):
            raise NotKnown
        return self.source.inputs[position]  # type: ignore[return-value]

    def dims(self, position: int = 0) -> list[int | None]:
        return self.tensor(position).dims

    def rank(self, position: int = 0) -> int:
        return len(self.dims(position))

    def __getitem__(self, position: int) -> ir.Value:
        if position not in self.wired:
            return self.t.constant(self.array(position), self.tensor(position).name)
        value, tensor = self.wired[position], self.tensor(position)
        return self.op("DequantizeLinear", value, *_grid(tensor)) if _is_coded(tensor) else value

    def all(self) -> list[ir.Value]:
        return [self[position] for position in range(len(self.source.inputs))]

    def array(self, position: int) -> Array:
        tensor = self.tensor(position)
        if position in self.wired or (array := tensor.array) is None:
            raise NotKnown
        if not _is_coded(tensor):
            return array
        own, dims = tensor.table.quantization, [1] * array.ndim
        known(not own.detailsType)
        if len(own.scale) > 1:
            dims[own.quantizedDimension if array.ndim > 1 else 0] = -1
        zero = 0 if own.zeroPoint is None else own.zeroPoint[: len(own.scale)].reshape(dims)
        return np.asarray((array - zero) * own.scale.reshape(dims), np.float32)

    def integers(self, position: int) -> list[int]:
        return [int(n) for n in self.array(position).flat]

    def indices(self, position: int) -> ir.Value:
        """An operand as int64, which the graph IR wants for sizes and positions."""
        if position in self.wired:
            return self.op("Cast", self[position], to=ir.DataType.INT64)
        return self.t.constant(self.array(position).astype(np.int64))

    def transposed(self, position: int, perm: Sequence[int]) -> ir.Value:
        if position in self.wired:
            return self.op("Transpose", self[position], perm=list(perm))
        array = self.array(position)
        array = array.reshape((1,) * (len(perm) - array.ndim) + array.shape)
        return self.t.constant(np.ascontiguousarray(array.transpose(perm)))

    def image(self, position: int = 0) -> ir.Value:
        return self.transposed(position, CHANNELS_FIRST)

    def channels_last(self, image: ir.Value) -> ir.Value:
        return self.op("Transpose", image, perm=list(CHANNELS_LAST))

    def adjoins_a_layer(self) -> bool:
        """Whether to compute with channels first, so that rules see layer and operator together."""
        makers = [value.producer() for value in self.wired.values()]
        follows = any(
            node.op_type == "Transpose" and (*node.attributes["perm"].value,) == CHANNELS_LAST
            for node in makers
            if node is not None and not node.domain
        )
        is_image = {self.rank(position) for position in self.wired} == {4}
        return is_image and (follows or self._feeds_a_layer)

    @property
    def dtype(self) -> ir.DataType:
        """The type in which the first result is computed."""
        result = self.source.outputs[0]
        return ir.DataType.FLOAT if _is_coded(result) or not result.dtype else result.dtype

    def number(self, value: float) -> Array:
        return np.array(value, self.dtype.numpy())

    def clamped(self, value: ir.Value, kind: str) -> ir.Value:
        if kind == "RELU":
            return self.op("Relu", value)
        return self.op("Clip", value, *map(self.number, CLAMPS[kind]))

    def activated(self, value: ir.Value) -> ir.Value:
        if not (code := self.option("fusedActivationFunction")):
            return value
        kinds = [kind for kind, own in FUSED_ACTIVATIONS.items() if own == code]
        known(kinds)
        return self.clamped(value, kinds[0])

    def results(self, made: ir.Value | Sequence[ir.Value]) -> list[ir.Value]:
        values = [made] if isinstance(made, ir.Value) else made
        return [
            self.op("QuantizeLinear", value, *_grid(tensor)) if _is_coded(tensor) else value
            for value, tensor in zip(values, self.source.outputs, strict=True)
        ]


def _is_coded(tensor: Tensor) -> bool:
    return bool(tensor.scales) and "INT" in tensor.type_name


def _grid(tensor: Tensor) -> tuple[Array, Array]:
    known(len(tensor.scales) == 1 and tensor.type_name in ("INT8", "UINT8"))
    zero = tensor.table.quantization.zeroPoint
    return (
        np.array(tensor.scales[0], np.float32),
        np.array(0 if zero is None else zero[0], tensor.type_name.lower()),
    )


Read = Callable[[Operands], Any]


class Reader(NamedTuple):
    read: Read
    sealed: bool
    """Whether to hide it from rules, because the writer could not put its parts together again."""


READERS: dict[str, Reader] = {}


def reads(*kinds: str, sealed: bool = False) -> Callable[[Read], Read]:
    def register(read: Read) -> Read:
        READERS.update(dict.fromkeys(kinds, Reader(read, sealed)))
        return read

    return register
