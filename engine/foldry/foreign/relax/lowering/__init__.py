"""ONNX's operators in Relax's, for nodes that a rule has made or changed."""

from typing import Any

import onnx_ir as ir

from foldry.foreign.relax.lowering import arithmetic, movement, neural  # noqa: F401
from foldry.foreign.relax.lowering.table import LOWERINGS
from foldry.foreign.relax.terms import UnfollowedError, need
from foldry.foreign.translation import MISFITS
from foldry.graph.facts import operand
from foldry.graph.operators import SEALED_DOMAIN, kind


def lower(node: ir.Node) -> Any:
    """A call, which gives a tuple if the node has several results, or a value."""
    if node.domain == SEALED_DOMAIN:  # Only a copy is ever apart from the call that made it.
        return operand(node, 0)
    need(kind(node) in LOWERINGS, f"Relax has no {node.op_type}")
    try:
        return LOWERINGS[kind(node)](node, operand(node, 0))
    except MISFITS:
        raise UnfollowedError(f"Relax cannot spell this {node.op_type}") from None
