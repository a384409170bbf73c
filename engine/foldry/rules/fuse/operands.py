"""Questions that every fusion asks about the operands of what it absorbs."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import Any, TypeVar

import onnx_ir as ir

from foldry.graph.facts import dtype, facts, operands, rank, scalar, shape
from foldry.graph.usage import uses
from foldry.rewriting import NoMatch, expect, made_by, require

FLOATS = (ir.DataType.FLOAT, ir.DataType.FLOAT16, ir.DataType.DOUBLE)
_Found = TypeVar("_Found")


def first_match(pattern: Callable[..., _Found], readings: Iterable[Iterable[Any]]) -> _Found:
    """What the pattern finds in the first of these argument lists that it matches."""
    for reading in readings:
        with suppress(NoMatch):
            return pattern(*reading)
    raise NoMatch


def is_float(value: ir.Value) -> bool:
    return dtype(value) in FLOATS


def number(value: ir.Value | None) -> float | None:
    """The constant's only element, or None. It can add axes to a result, but not widen one."""
    dims = None if value is None else facts(value).shape
    return scalar(value) if dims is not None and all(dim == 1 for dim in dims) else None


def fits_within(small: ir.Value, large: ir.Value) -> bool:
    """Whether the two broadcast to the shape of `large`."""
    own, other = shape(small), shape(large)
    pairs = zip(reversed(own), reversed(other), strict=False)
    return len(own) <= len(other) and all(a in (1, b) for a, b in pairs)


def is_read_once(value: ir.Value) -> bool:
    return len(uses(value)) == 1 and not value.is_graph_output()


def is_dequantized(*values: ir.Value | None) -> bool:
    """The runtime's integer kernels replace an operator only as the quantizer wrote it."""
    return any(made_by(value, "DequantizeLinear") for value in values)


def require_replaceable(root: ir.Node, sources: Collection[ir.Value]) -> None:
    """Refuse unless a formula in the sources alone can stand for everything up to the root."""
    # A constant of one element may have added axes on the way.
    expect(rank(root.outputs[0]) == max(map(rank, sources)))
    inside, pending = {root: None}, operands(root)
    while pending:
        value = pending.pop()
        node = value.producer()
        if not (node is None or node in inside or value in sources or facts(value).fixed):
            inside[node] = None
            pending += operands(node)
    for node in list(inside)[1:]:
        result = node.outputs[0]
        enclosed = not result.is_graph_output() and all(n in inside for n in result.consumers())
        require(
            enclosed and node.graph is root.graph,
            f"the result of {node.op_type} is needed elsewhere",
        )
