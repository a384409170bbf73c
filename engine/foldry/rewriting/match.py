"""The words that patterns are written in."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import Any, TypeVar

import onnx_ir as ir

from foldry.graph.facts import facts, operand, operands, rank
from foldry.graph.usage import is_read_once, uses
from foldry.rewriting.rule import NearMiss, NoMatch

_Found = TypeVar("_Found")


def expect(condition: object) -> None:
    """Part of the pattern: where it fails, there is nothing to report."""
    if not condition:
        raise NoMatch


def require(condition: object, reason: str) -> None:
    """A condition on a pattern that has matched: where it fails, the report says why."""
    if not condition:
        raise NearMiss(reason)


def made_by(value: ir.Value | None, *op_types: str) -> ir.Node | None:
    """The standard operator of one of these types that computes the value, or None."""
    node = None if value is None else value.producer()
    return node if node is not None and node.op_type in op_types and not node.domain else None


def producer(value: ir.Value | None, *op_types: str) -> ir.Node:
    """Like `made_by`, as part of the pattern."""
    if (node := made_by(value, *op_types)) is None:
        raise NoMatch
    return node


def reader(value: ir.Value, *op_types: str) -> ir.Node:
    """The only node that reads the value, which must be a standard operator of these types."""
    expect(is_private(value))
    [node] = value.consumers()
    expect(node.op_type in op_types and not node.domain)
    return node


def either_order(node: ir.Node) -> list[tuple[ir.Value, ir.Value]]:
    """A commutative node's two operands, both ways round."""
    expect(len(node.inputs) == 2)
    left, right = operand(node, 0), operand(node, 1)
    return [(left, right), (right, left)]


def first_match(pattern: Callable[..., _Found], readings: Iterable[Iterable[Any]]) -> _Found:
    """What the pattern finds in the first of these argument lists that it matches."""
    for reading in readings:
        with suppress(NoMatch):
            return pattern(*reading)
    raise NoMatch


def is_dequantized(*values: ir.Value | None) -> bool:
    """The runtime's integer kernels replace an operator only as the quantizer wrote it."""
    return any(made_by(value, "DequantizeLinear") for value in values)


def is_private(value: ir.Value) -> bool:
    """Whether one node reads the value, and not from inside a body, which may run many times."""
    if value.is_graph_output():
        return False
    first = next((use.node for use in uses(value)), None)
    return (
        first is not None
        and first.graph is value.graph
        and all(u.node is first for u in uses(value))
    )


def require_private(*nodes: ir.Node) -> None:
    """Refuse to absorb nodes whose results would have to be computed anyway."""
    for node in nodes:
        require(is_private(node.outputs[0]), f"the result of {node.op_type} is needed elsewhere")


def require_unshared(weights: ir.Value) -> None:
    """Refuse to store changed weights beside ones that have to stay."""
    require(is_read_once(weights), "the weights are shared, and a copy would add to the file")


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
