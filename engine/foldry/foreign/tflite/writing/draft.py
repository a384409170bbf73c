"""A subgraph in the making."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx_ir as ir

from foldry.algebra import Int
from foldry.foreign.program import UnwritableError
from foldry.foreign.tflite.schema import Schema, Table, listed
from foldry.foreign.tflite.subgraphs import TYPE_NAMES
from foldry.graph.facts import Shape
from foldry.weights import Array

_MOST_AXES = 6


def writable(condition: object, reason: str) -> None:
    if not condition:
        raise UnwritableError(reason)


@dataclass
class Step:
    kind: str
    table: Table
    """The operator, whose `inputs` and `outputs` are lists."""
    version: int | None = None
    """None for an operator of the original, which has its code."""
    has_effects: bool = False


@dataclass
class Draft:
    schema: Schema
    tensors: list[Table] = field(default_factory=list)
    """The original's tensors keep their numbers."""
    steps: list[Step] = field(default_factory=list)
    shapes: dict[int, Shape | None] = field(default_factory=dict)
    arrays: dict[int, Array] = field(default_factory=dict)
    """The contents of constants, which get their buffers at the end."""

    def tensor(self, dtype: ir.DataType, dims: Sequence[Int]) -> int:
        writable(dtype in TYPE_NAMES, f"{self.schema.title} has no {dtype.name.lower()}")
        return self._tensor(self.schema.numbers("TensorType")[TYPE_NAMES[dtype]], dims)

    def like(self, tensor: int, dims: Sequence[Int]) -> int:
        return self._tensor(self.tensors[tensor].type, dims)

    def _tensor(self, type: int, dims: Sequence[Int]) -> int:
        writable(len(dims) <= _MOST_AXES, f"LiteRT's kernels take at most {_MOST_AXES} axes")
        number, signature = len(self.tensors), [d if isinstance(d, int) else -1 for d in dims]
        table = self.schema.make(
            "Tensor",
            name=f"foldry/{number}",
            type=type,
            shape=[abs(dim) for dim in signature],
            shapeSignature=signature if -1 in signature else None,
            hasRank=True,
        )
        self.tensors.append(table)
        self.shapes[number] = tuple(dims)
        return number

    def constant(self, array: Array) -> int:
        number = self.tensor(ir.DataType.from_numpy(array.dtype), array.shape)
        self.arrays[number] = array
        return number

    def integers(self, numbers: Any) -> int:
        return self.constant(np.array(numbers, np.int32))

    def add(
        self,
        kind: str,
        inputs: Sequence[int],
        outputs: Sequence[int],
        options: str = "",
        version: int = 1,
        **fields: Any,
    ) -> int:
        """Add an operator, and return its first result."""
        table = self.schema.make("Operator", inputs=list(inputs), outputs=list(outputs))
        if options:
            table.builtinOptionsType = self.schema.numbers("BuiltinOptions")[f"{options}Options"]
            table.builtinOptions = self.schema.make(f"{options}Options", **fields)
        self.steps.append(Step(kind, table, version))
        return outputs[0]

    def keep(self, kind: str, original: Table, inputs: list[int], has_effects: bool) -> None:
        table = copy(original)
        table.inputs, table.outputs = inputs, listed(original.outputs)
        table.builtinOptions = copy(table.builtinOptions)
        self.steps.append(Step(kind, table, has_effects=has_effects))
