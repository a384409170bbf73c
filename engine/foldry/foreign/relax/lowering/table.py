"""How the spelling of a node in Relax is declared."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir

from foldry.foreign.relax.terms import Shape, call, need
from foldry.graph.facts import constant, dtype, is_literal

Lowering = Callable[[ir.Node, ir.Value], Any]
"""Takes the node and its first operand."""
LOWERINGS: dict[str, Lowering] = {}


def lowers(*op_types: str) -> Callable[[Lowering], Lowering]:
    def register(function: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(op_types, function))
        return function

    return register


def stored(array: Any) -> ir.Value:
    return ir.Value(const_value=ir.tensor(np.asarray(array)))


def scalar(number: float, like: ir.Value) -> ir.Value:
    return stored(np.array(number, dtype(like).numpy()))


def reshaped(x: ir.Value, dims: list[Any]) -> Any:
    if is_literal(x):
        return stored(constant(x).reshape(dims))
    need(0 not in dims, "Relax cannot reshape to an empty tensor")
    if sum(not isinstance(dim, int) for dim in dims) == 1:
        return call("reshape", x, tuple(dim if isinstance(dim, int) else -1 for dim in dims))
    return call("reshape", x, Shape(dims))
