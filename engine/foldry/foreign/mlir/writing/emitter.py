"""What the torch operators for one node are written in."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
import onnx_ir as ir
from torch_mlir import ir as mlir

from foldry.foreign.mlir.document import Op, Value
from foldry.foreign.mlir.tensors import TORCH_CODES, Tensor, create, new_literal
from foldry.graph.facts import NotKnown, constant, facts, is_literal
from foldry.weights import Array

Writer = Callable[["Emitter", ir.Node], Any]
"""Returns what stands for the node's result, or a list for several."""
_W = TypeVar("_W", bound=Writer)
WRITERS: dict[str, Writer] = {}
LIMITS: dict[str, Callable[[ir.Node], object]] = {}
"""Whether a node has settings that its writer can express."""


def writes(names: str, only: Callable[[ir.Node], object] | None = None) -> Callable[[_W], _W]:
    def register(writer: _W) -> _W:
        WRITERS.update(dict.fromkeys(names.split(), writer))
        LIMITS.update(dict.fromkeys(names.split(), only) if only else {})
        return writer

    return register


def can_write(node: ir.Node) -> bool:
    with suppress(NotKnown):
        is_standard = not node.domain and node.op_type in WRITERS
        return is_standard and bool(LIMITS.get(node.op_type, lambda _: True)(node))
    return False


def type_of(value: ir.Value) -> Tensor:
    """What was inferred, and what the original declared."""
    known = facts(value)
    shapes = [shape for shape in (known.shape, value.shape) if shape is not None]
    dims = [
        next((n for n in both if isinstance(n, int)), None) for both in zip(*shapes, strict=True)
    ]
    return Tensor(known.dtype or value.dtype, tuple(dims) if shapes else None)


class Emitter:
    """Adds operations at the current insertion point."""

    def __init__(self, literals: Mapping[int, Op]) -> None:
        self.tensors: dict[ir.Value, Value] = {}
        self.sizes: dict[ir.Value, Array] = {}
        """Integer tensors that hold extents, element by element: numbers and `!torch.int`s."""
        self._literals = literals
        self._constants: dict[str, Value] = {}

    def op(self, name: str, result: ir.Value | Tensor, *operands: Any) -> Value:
        """An `aten` operator. Numbers, None and lists become constants."""
        spelling = (result if isinstance(result, Tensor) else type_of(result)).spelling
        return create(f"torch.aten.{name}", [*map(self.operand, operands)], spelling)

    def same(self, name: str, node: ir.Node, *settings: Any) -> Value:
        """The operator on the node's first operand, with the node's result type."""
        return self.op(name, node.outputs[0], node.inputs[0], *settings)

    def integer(self, name: str, *operands: Any) -> Value:
        return create(f"torch.aten.{name}", [*map(self.operand, operands)], "!torch.int")

    def integers(self, value: ir.Value | None) -> Array:
        if value is not None and value in self.sizes:
            return self.sizes[value]
        return constant(value).astype(object)

    def operand(self, given: Any) -> Value:
        if isinstance(given, mlir.Value):
            return given
        if isinstance(given, ir.Value):
            if given not in self.tensors:
                self.tensors[given] = self._stored(given)
            return self.tensors[given]
        if isinstance(given, np.ndarray):
            return new_literal(given)
        if isinstance(given, list):
            entries = [*map(self.operand, given)]
            kind = "vtensor" if entries and "vtensor" in str(entries[-1].type) else "int"
            kind = f"optional<{kind}>" if any(entry is None for entry in given) else kind
            return create("torch.prim.ListConstruct", entries, f"!torch.list<{kind}>")
        if repr(given) not in self._constants:
            self._constants[repr(given)] = _constant(given)
        return self._constants[repr(given)]

    def _stored(self, value: ir.Value) -> Value:
        if (sizes := self.sizes.get(value)) is not None:
            settings = TORCH_CODES[ir.DataType.INT64], None, False
            if sizes.ndim == 0:
                return self.op("tensor.int", value, sizes.item(), *settings)
            flat = Tensor(ir.DataType.INT64, (sizes.size,))
            vector = self.op("tensor", flat, [*sizes.flat], *settings)
            return vector if sizes.ndim == 1 else self.op("view", value, vector, [*sizes.shape])
        if is_literal(value) and (original := self._literals.get(id(value.const_value))):
            return original.clone().result
        return new_literal(constant(value))


def _constant(given: Any) -> Value:
    if given is None:
        return create("torch.constant.none", [], "!torch.none")
    kind, stored = {
        bool: ("bool", mlir.BoolAttr.get),
        int: ("int", lambda n: mlir.IntegerAttr.get(mlir.IntegerType.get_signless(64), n)),
        float: ("float", mlir.FloatAttr.get_f64),
        str: ("str", mlir.StringAttr.get),
    }[type(given)]
    return create(f"torch.constant.{kind}", [], f"!torch.{kind}", value=stored(given))
