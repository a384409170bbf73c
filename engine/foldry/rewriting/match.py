"""The words that patterns are written in."""

import onnx_ir as ir

from foldry.graph.facts import operand
from foldry.graph.usage import uses
from foldry.rewriting.rule import NearMiss, NoMatch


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
