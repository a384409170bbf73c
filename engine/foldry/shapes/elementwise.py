"""Inference for operators that work element by element, shape arithmetic included."""

from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from foldry.algebra import Int, at_most, floordiv, floormod, maximum, minimum
from foldry.graph.facts import INDEX_TYPES, MOST_ELEMENTS, facts, operand, operands, param
from foldry.graph.operators import COMPARISONS, ELEMENTWISE, ONE_WAY
from foldry.shapes.inference import Inference, is_unwieldy
from foldry.shapes.registry import Inferred, infers
from foldry.weights import Array

_PREDICATES = COMPARISONS | {"IsInf", "IsNaN"}


def less(a: Int, b: Int) -> int | None:
    """1 or 0 where that is so for all sizes, else None; likewise `equal`."""
    return 1 if at_most(a + 1, b) else 0 if at_most(b, a) else None


def equal(a: Int, b: Int) -> int | None:
    return 1 if a == b else 0 if at_most(a + 1, b) or at_most(b + 1, a) else None


def _both_natural(a: Int, b: Int) -> bool:
    """Where truncating and flooring division agree."""
    return b != 0 and at_most(0, a) and at_most(0, b)


_ARITHMETIC: dict[str, Callable[..., Int | None]] = {
    "Identity": lambda a: a,
    "Cast": lambda a: a,
    "Neg": lambda a: -a,
    "Abs": lambda a: maximum(a, -a),
    "Add": lambda a, b: a + b,
    "Sub": lambda a, b: a - b,
    "Mul": lambda a, b: a * b,
    "Div": lambda a, b: floordiv(a, b) if _both_natural(a, b) else None,
    "Mod": lambda a, b: floormod(a, b) if _both_natural(a, b) else None,
    "Min": minimum,
    "Max": maximum,
    "Equal": equal,
    "Less": less,
    "Greater": lambda a, b: less(b, a),
    "LessOrEqual": lambda a, b: less(a, b + 1),
    "GreaterOrEqual": lambda a, b: less(b, a + 1),
    "Not": lambda a: 1 - a,
    "And": lambda a, b: a * b,
    "Or": lambda a, b: a + b - a * b,
    "Where": lambda condition, a, b: a if condition else b,
}


@infers(*ELEMENTWISE)
def elementwise(node: ir.Node, inference: Inference) -> Inferred:
    known = [facts(value) for value in operands(node)]
    if node.op_type in _PREDICATES:
        dtype: ir.DataType | None = ir.DataType.BOOL
    elif node.op_type == "Cast":
        dtype = ir.DataType(param(node, "to"))
    else:
        dtype = facts(operand(node, 1 if node.op_type == "Where" else 0)).dtype
    if node.op_type in ONE_WAY:
        return Inferred(dtype, known[0].shape)
    shapes = [k.shape for k in known if k.shape is not None]
    if len(shapes) < len(known):
        return Inferred(dtype)
    contents = [k.elements for k in known if k.elements is not None]
    result = _compute(node, dtype, contents) if len(contents) == len(known) else None
    return Inferred(dtype, inference.broadcast(shapes, node.outputs[0]), result)


def _compute(node: ir.Node, dtype: ir.DataType | None, contents: list[Array]) -> Array | None:
    function = _ARITHMETIC.get(node.op_type)
    if function is None or (node.op_type in ("Min", "Max") and len(contents) != 2):
        return None
    if dtype == ir.DataType.BOOL and node.op_type == "Cast":
        function = lambda a: None if (zero := equal(a, 0)) is None else 1 - zero  # noqa: E731
    elif dtype not in (*INDEX_TYPES, ir.DataType.BOOL):
        return None
    together = np.broadcast(*contents)
    if together.size > MOST_ELEMENTS:
        return None
    limit = 2 ** (dtype.bitwidth - 1)
    results = (None if None in row else function(*row) for row in together)
    followed = [r if r is not None and _can_follow(r, limit) else None for r in results]
    return np.array(followed, object).reshape(together.shape)


def _can_follow(value: Int, limit: int) -> bool:
    """What overflows, or would for all but tiny sizes, is left for the runtime to wrap around."""
    if isinstance(value, int):
        return -limit <= value < limit
    return not is_unwieldy(value) and all(abs(c) < limit // 2 for c in value.terms.values())
