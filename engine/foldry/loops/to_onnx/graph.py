"""A graph under construction, whose tensors have a loop variable for each dimension."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from foldry.loops.arithmetic import numpy_type
from foldry.loops.ir import Var

Dims = tuple[Var, ...]


class InexpressibleError(Exception):
    """The rest of a sentence about a block."""


@dataclass(frozen=True)
class Tensor:
    """The values of an expression for all values of the variables that it depends on."""

    name: str
    dims: Dims = ()


def onnx_type(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(numpy_type(dtype))


class Graph:
    def __init__(self, taken: Sequence[str]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._taken = set(taken)

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            name = f"{name}_{len(self._taken)}"
        self._taken.add(name)
        return name

    def node(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        name = self.fresh(op_type.lower())
        self.nodes.append(helper.make_node(op_type, inputs, [name], **attributes))
        return name

    def constant(self, value: Any, dtype: str = "int64") -> str:
        return self.node(
            "Constant", value=numpy_helper.from_array(np.array(value, numpy_type(dtype)))
        )

    def cast(self, name: str, dtype: str) -> str:
        return self.node("Cast", name, to=onnx_type(dtype))

    def vector(self, scalars: Sequence[str]) -> str:
        items = [self.node("Unsqueeze", scalar, self.constant([0])) for scalar in scalars]
        return self.node("Concat", *items, axis=0) if items else self.constant([])

    def transposed(self, tensor: Tensor, order: Sequence[Var]) -> str:
        """With its own dimensions in the order that they have in `order`."""
        perm = [tensor.dims.index(var) for var in order if var in tensor.dims]
        return (
            tensor.name if perm == sorted(perm) else self.node("Transpose", tensor.name, perm=perm)
        )

    def aligned(self, tensor: Tensor, dims: Dims) -> str:
        """Ready to be broadcast to `dims`."""
        name = self.transposed(tensor, dims)
        first = min(map(dims.index, tensor.dims), default=len(dims))
        gaps = [n for n, var in enumerate(dims[first:]) if var not in tensor.dims]
        return self.node("Unsqueeze", name, self.constant(gaps)) if gaps else name
