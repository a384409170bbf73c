"""What is known about a value before the model runs.

The accessors raise `NotKnown` rather than return None: a rule that needs to know simply does not
apply, and need not say so at every step.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from foldry.algebra import Int
from foldry.graph.operators import signature_of
from foldry.weights import SMALL_BYTES, Array

Shape = tuple[Int, ...]
MOST_ELEMENTS = 64
"""Integer tensors up to this size are followed element by element, as shapes are."""
INDEX_TYPES = (ir.DataType.INT64, ir.DataType.INT32)
PRECISE_TYPES = (ir.DataType.FLOAT, ir.DataType.DOUBLE)
"""Those in which arithmetic can change its order without a visible difference."""


class NotKnown(Exception):
    """Something that was asked for depends on the model's inputs, or cannot be worked out."""


@dataclass(slots=True, eq=False)
class Facts:
    dtype: ir.DataType | None = None
    """None for sequences, maps and optionals too."""
    shape: Shape | None = None
    elements: Array | None = None
    """The contents of a small integer or boolean tensor: an `Int` or None for each element."""
    fixed: bool = False
    """Whether the value is computed from constants alone."""
    array: Array | None = None
    """The contents of a small constant, once read."""


def facts(value: ir.Value) -> Facts:
    found: Facts | None = value.meta.data.get("facts")
    if found is None:
        if not is_literal(value):
            return Facts()
        found = value.meta["facts"] = _of_tensor(literal(value))
    return found


def is_literal(value: ir.Value | None) -> bool:
    """Whether the value is a stored tensor that the caller cannot override."""
    return value is not None and value.const_value is not None and not value.is_graph_input()


def literal(value: ir.Value) -> ir.TensorProtocol:
    if value.const_value is None or value.is_graph_input():
        raise NotKnown
    return value.const_value


def _of_tensor(tensor: ir.TensorProtocol) -> Facts:
    dims = tuple(tensor.shape.numpy())
    known = Facts(tensor.dtype, dims, fixed=True)
    if known.dtype in (*INDEX_TYPES, ir.DataType.BOOL) and math.prod(dims) <= MOST_ELEMENTS:
        known.array = tensor.numpy()
        known.elements = known.array.astype(np.int64).astype(object)
    return known


def dtype(value: ir.Value) -> ir.DataType:
    if (known := facts(value).dtype) is None:
        raise NotKnown
    return known


def is_float(value: ir.Value) -> bool:
    """Whether it has one of the floating-point types that NumPy computes in."""
    return dtype(value) in (*PRECISE_TYPES, ir.DataType.FLOAT16)


def shape(value: ir.Value) -> Shape:
    if (known := facts(value).shape) is None:
        raise NotKnown
    return known


def rank(value: ir.Value) -> int:
    return len(shape(value))


def static(dim: Int | None) -> int:
    if not isinstance(dim, int):
        raise NotKnown
    return dim


def static_shape(value: ir.Value) -> tuple[int, ...]:
    return tuple(map(static, shape(value)))


def fits_within(small: ir.Value, large: ir.Value) -> bool:
    """Whether the two broadcast to the shape of `large`."""
    own, other = shape(small), shape(large)
    pairs = zip(reversed(own), reversed(other), strict=False)
    return len(own) <= len(other) and all(a in (1, b) for a, b in pairs)


def product(dims: Shape | list[Int]) -> Int:
    total: Int = 1
    for dim in dims:
        total *= dim
    return total


def elements(value: ir.Value) -> Array:
    """The contents of a small integer tensor, with None where they are not known."""
    known = facts(value)
    if known.elements is not None:
        return known.elements
    dims = static_shape(value)
    if known.dtype not in INDEX_TYPES or static(product(dims)) > MOST_ELEMENTS:
        raise NotKnown
    return np.full(dims, None, object)


def constant(value: ir.Value | None) -> Array:
    """The contents of a stored tensor or of a splat of static shape. Do not write to them."""
    if value is None:
        raise NotKnown
    if not is_literal(value):
        return np.broadcast_to(_fill(value), static_shape(value))
    known = facts(value)
    if known.array is not None:
        return known.array
    array = literal(value).numpy()
    if array.nbytes < SMALL_BYTES:
        known.array = array
    return array


def is_constant(value: ir.Value | None) -> bool:
    """Whether `constant` knows the value, without reading it."""
    if value is None or is_literal(value):
        return value is not None
    try:
        constant(value)
    except NotKnown:
        return False
    return True


def _fill(value: ir.Value) -> Array:
    node = value.producer()
    if node is None or node.domain or node.op_type not in ("ConstantOfShape", "Expand"):
        raise NotKnown
    if node.op_type == "Expand":
        return splat(operand(node, 0))
    tensor = param(node, "value")
    return np.zeros((), np.float32) if tensor is None else np.reshape(tensor.numpy(), ())


def splat(value: ir.Value) -> Array:
    """The one element, bit for bit, that fills a tensor of any shape, as a 0-d array."""
    if not is_literal(value):
        return _fill(value)
    tensor = literal(value)
    if not tensor.size or tensor.dtype == ir.DataType.STRING:
        raise NotKnown
    flat = np.ascontiguousarray(constant(value)).reshape(-1)
    bits = flat.view(np.uint8).reshape(flat.size, -1)
    if flat.size > 1 and ((bits[1] != bits[0]).any() or (bits != bits[0]).any()):
        raise NotKnown
    return flat[:1].reshape(())


def scalar(value: ir.Value | None) -> Any:
    """The Python number that fills the tensor, or None. Mind that it may still broadcast."""
    try:
        return None if value is None else splat(value).item()
    except NotKnown:
        return None


def number(value: ir.Value | None) -> float | None:
    """The constant's only element, or None. It can add axes to a result, but not widen one."""
    dims = None if value is None else facts(value).shape
    return scalar(value) if dims is not None and all(dim == 1 for dim in dims) else None


def operand(node: ir.Node, position: int) -> ir.Value:
    if (value := optional_operand(node, position)) is None:
        raise NotKnown
    return value


def optional_operand(node: ir.Node, position: int) -> ir.Value | None:
    inputs = node.inputs
    return inputs[position] if position < len(inputs) else None


def operands(node: ir.Node) -> list[ir.Value]:
    return [value for value in node.inputs if value is not None]


def param(node: ir.Node, name: str, default: Any = None) -> Any:
    """An attribute, or the constant input of that name that replaced it in a later opset.

    Absent, it is the schema's default, or else `default`. Tensor inputs come as numbers or lists.
    """
    if (attribute := node.attributes.get(name)) is not None:
        if attribute.is_ref():
            raise NotKnown
        return list(attribute.value) if isinstance(attribute.value, tuple) else attribute.value
    if (known := signature_of(node)) is None:
        return default
    if name in known.inputs:
        value = optional_operand(node, known.inputs[name])
        return default if value is None else constant(value).tolist()
    return known.defaults.get(name, default)


def attribute_values(node: ir.Node) -> dict[str, Any]:
    """Only those that are written out."""
    return {name: attribute.value for name, attribute in node.attributes.items()}


def axis_of(node: ir.Node, dimensions: int, name: str = "axis") -> int:
    """An axis parameter, counted from the front."""
    return front_axes([param(node, name)], dimensions)[0]


def front_axes(axes: list[int] | int, dimensions: int) -> list[int]:
    listed = axes if isinstance(axes, list) else [axes]
    if any(not -dimensions <= axis < dimensions for axis in listed):
        raise NotKnown
    return [axis % dimensions for axis in listed]
