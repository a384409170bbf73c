"""A subgraph's tensors and operators, in terms that are the same for both schemas."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import onnx_ir as ir

from foldry.foreign.tflite.container import Container, damaged
from foldry.foreign.tflite.schema import Table, field_name, listed, text
from foldry.weights import Array

DTYPES = {
    "FLOAT32": ir.DataType.FLOAT,
    "FLOAT64": ir.DataType.DOUBLE,
    **{
        name: ir.DataType[name]
        for name in ("FLOAT16", "BOOL", "INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16",
                     "UINT32", "UINT64", "COMPLEX64", "COMPLEX128")
    },
}  # fmt: skip
TYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}


def has_quantization(tensor: Table) -> bool:
    own = tensor.quantization
    return bool(own and (own.detailsType or any(map(listed, (own.scale, own.min, own.max)))))


@dataclass(frozen=True, eq=False)
class Tensor:
    number: int
    table: Table
    type_name: str
    data: Array | None

    @property
    def name(self) -> str:
        return text(self.table.name)

    @property
    def dtype(self) -> ir.DataType | None:
        return DTYPES.get(self.type_name)

    @cached_property
    def dims(self) -> list[int | None]:
        signature = listed(self.table.shapeSignature) if self.data is None else []
        return [None if dim < 0 else dim for dim in signature or listed(self.table.shape)]

    @property
    def scales(self) -> list[float]:
        return listed(self.table.quantization and self.table.quantization.scale)

    @cached_property
    def array(self) -> Array | None:
        """The contents, if they are constant and stored element by element."""
        table = self.table
        encoded = table.sparsity or getattr(table, "compressionType", 0)
        if self.dtype is None or encoded or table.isVariable:
            return None
        dims = listed(table.shape)
        if self.data is None:
            return np.zeros(dims, self.dtype.numpy()) if 0 in dims and min(dims) == 0 else None
        size = math.prod(dims) * self.dtype.itemsize
        if min(dims, default=0) < 0 or size > len(self.data):
            raise damaged(f"the data of {self.name!r} does not fit its shape")
        return self.data[: int(size)].view(self.dtype.numpy()).reshape(dims)


@dataclass(frozen=True, eq=False)
class Operator:
    kind: str
    table: Table
    inputs: list[Tensor | None]
    outputs: list[Tensor]
    wired: list[int]
    """The positions of the operands that the subgraph computes or is given."""

    @property
    def tensors(self) -> list[Tensor]:
        return [*filter(None, self.inputs), *self.outputs]

    def option(self, name: str, default: Any = 0) -> Any:
        options = self.table.builtinOptions
        return getattr(options, field_name(options, name), default)


@dataclass(frozen=True)
class Subgraph:
    inputs: list[Tensor]
    outputs: list[Tensor]
    operators: list[Operator]


def subgraphs(container: Container) -> list[Subgraph]:
    return [_subgraph(container, graph) for graph in container.model.subgraphs]


def _subgraph(container: Container, graph: Table) -> Subgraph:
    model, schema, tensors = container.model, container.schema, []
    for number, table in enumerate(graph.tensors):
        data = model.buffers[table.buffer].data if table.buffer else None
        data = data if data is not None and len(data) else None
        tensors.append(Tensor(number, table, schema.name("TensorType", table.type), data))
    operators, computed = [], set(listed(graph.inputs))
    for table in graph.operators:
        code, operands = model.operatorCodes[table.opcodeIndex], listed(table.inputs)
        kind = schema.kind(code)
        operators.append(
            Operator(
                f"CUSTOM:{text(code.customCode)}" if kind == "CUSTOM" else kind,
                table,
                [None if n < 0 else tensors[n] for n in operands],
                [tensors[n] for n in listed(table.outputs)],
                [position for position, n in enumerate(operands) if n in computed],
            )
        )
        computed.update(listed(table.outputs))
    inputs, outputs = ([tensors[n] for n in listed(ends)] for ends in (graph.inputs, graph.outputs))
    return Subgraph(inputs, outputs, operators)
