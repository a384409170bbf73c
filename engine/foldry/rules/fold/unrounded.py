"""Chains of operators on float16 constants.

The runtime keeps float32 from one such operator to the next. Folding them one by one would round
at each, and so lose a small term or overflow, so the chain is folded whole, at its end.
"""

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import constant, facts, is_literal, operands
from foldry.graph.operators import ELEMENTWISE, PRODUCTS, REDUCTIONS, SOFTMAXES, is_pure
from foldry.weights import Array

LONGEST_CHAIN = 128
_ROUNDING = (ELEMENTWISE | REDUCTIONS | SOFTMAXES | PRODUCTS) - {"Cast"}


def has_float16(node: ir.Node) -> bool:
    return any(facts(v).dtype == ir.DataType.FLOAT16 for v in (*operands(node), *node.outputs))


def is_inside_chain(node: ir.Node) -> bool:
    """Such a node is folded only after its readers, if anything still reads it then."""
    result = node.outputs[0]
    if facts(result).dtype != ir.DataType.FLOAT16:
        return False
    is_inexact = node.op_type in _ROUNDING or not all(map(is_literal, operands(node)))
    return is_inexact and any(map(_will_fold, result.consumers()))


def has_overflowed(result: Array, node: ir.Node, sources: list[ir.Value]) -> bool:
    """The runtime would hand the finite number to the next operator."""
    if result.dtype != np.float16 or node.op_type == "Cast" or not np.isinf(result).any():
        return False
    floats = [constant(v) for v in sources if facts(v).dtype == ir.DataType.FLOAT16]
    return bool(floats) and not any(np.isinf(array).any() for array in floats)


def _will_fold(reader: ir.Node) -> bool:
    """Nothing is inferred yet about nodes that come later."""
    cone = [reader]
    for node in cone:
        if len(cone) > LONGEST_CHAIN or not is_pure(node) or node.op_type in ("Expand", "Identity"):
            return False
        for value in operands(node):
            if facts(value).fixed:
                continue
            if facts(value).dtype is not None or (maker := value.producer()) is None:
                return False
            cone += [maker] * (maker not in cone)
    return True
