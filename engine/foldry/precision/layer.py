"""What the search needs to know about a kind of layer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import is_literal, operand
from foldry.precision.activations import Activations
from foldry.rewriting.builder import Builder
from foldry.rewriting.match import is_private, made_by, require
from foldry.weights import Array

HALF = "float16"
Seen = Mapping[str, Activations]
Successors = dict[ir.Value, ir.Value]
_SAFE_IN_HALF = 65504 / 16


class Layer(ABC):
    """Stands for the same nodes in every copy of a model, so it knows them only by name."""

    rule: ClassVar[str]

    def __init__(self, node: ir.Node) -> None:
        self.at, self.operator = str(node.outputs[0].name), node.op_type
        self.input = str(operand(node, 0).name)
        self.members = [self.at]

    @abstractmethod
    def watched(self) -> dict[str, int]:
        """The tensors to observe, each with the axis of its channels."""

    @abstractmethod
    def calibrate(self, seen: Seen) -> dict[str, float]:
        """The int8 variants, each with the variance that it adds to the layer's result."""

    @abstractmethod
    def lower(self, node: ir.Node, g: Builder, variant: str) -> Successors: ...


def in_float(sums: ir.Value, step: ir.Value, steps: Array, g: Builder) -> ir.Value:
    """In the spelling that ONNX Runtime fuses with an integer product."""
    return g.op("Mul", g.op("Cast", sums, to=ir.DataType.FLOAT), g.op("Mul", step, steps))


def fits_half(seen: Activations) -> bool:
    return bool(max(seen.high.max(), -seen.low.min()) < _SAFE_IN_HALF)


def in_half(node: ir.Node, g: Builder) -> ir.Value:
    """The node again, on float16."""
    operands = [value and as_half(value, g) for value in node.inputs]
    return g.op("Cast", g.like(node, *operands), to=ir.DataType.FLOAT)


def as_half(value: ir.Value, g: Builder) -> ir.Value:
    if is_literal(value):
        weights = stored(value)
        require(np.abs(weights).max() < _SAFE_IN_HALF, "its weights are too large for float16")
        return g.constant(weights.astype(np.float16))
    if (cast := made_by(value, "Cast")) and operand(cast, 0).dtype == ir.DataType.FLOAT16:
        return operand(cast, 0)
    return g.op("Cast", value, to=ir.DataType.FLOAT16)


def is_float_weight(value: ir.Value | None) -> bool:
    tensor = value.const_value if value is not None and is_literal(value) else None
    return tensor is not None and tensor.dtype == ir.DataType.FLOAT and tensor.size > 0


def stored(value: ir.Value) -> Array:
    assert value.const_value is not None
    return value.const_value.numpy()


def only_reader(value: ir.Value, *op_types: str) -> ir.Node | None:
    node = value.consumers()[0] if is_private(value) else None
    return node if node and node.op_type in op_types and not node.domain else None
