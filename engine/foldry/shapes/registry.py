"""How an operator's inference is declared."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import onnx_ir as ir

from foldry.algebra import Int
from foldry.weights import Array

if TYPE_CHECKING:
    from foldry.shapes.inference import Inference

Dims = Sequence[Int | None]


class Inferred(NamedTuple):
    """One output of a node. A dimension that is None gets a symbol of its own."""

    dtype: ir.DataType | None = None
    dims: Dims | None = None
    elements: Array | None = None


Inferrer = Callable[[ir.Node, "Inference"], Inferred | list[Inferred]]
INFERRERS: dict[str, Inferrer] = {}


def infers(*op_types: str) -> Callable[[Inferrer], Inferrer]:
    """Register an inference. Where it raises `NotKnown`, ONNX's own takes over."""

    def register(inferrer: Inferrer) -> Inferrer:
        INFERRERS.update(dict.fromkeys(op_types, inferrer))
        return inferrer

    return register
