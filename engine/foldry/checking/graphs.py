"""Questions about graphs that several parts of checking ask."""

from collections.abc import Iterator

import onnx_ir as ir
from onnx_ir.passes.common import InlinePass


def subgraphs(node: ir.Node) -> Iterator[ir.Graph]:
    for attribute in node.attributes.values():
        if attribute.type == ir.AttributeType.GRAPH and not attribute.is_ref():
            yield attribute.as_graph()


def all_graphs(model: ir.Model) -> Iterator[ir.Graph]:
    """The main graph, the bodies of functions, and all their subgraphs."""
    pending = [model.graph, *(function.graph for function in model.functions.values())]
    while pending:
        graph = pending.pop()
        yield graph
        pending += (body for node in graph for body in subgraphs(node))


def all_nodes(model: ir.Model) -> Iterator[ir.Node]:
    return (node for graph in all_graphs(model) for node in graph)


def operands(node: ir.Node) -> list[ir.Value | None]:
    """A node's inputs, then each read of an outer value by its subgraphs."""
    values = list(node.inputs)
    for body in subgraphs(node):
        reads = [*(value for inner in body for value in operands(inner)), *body.outputs]
        values += (value for value in reads if value is not None and value.graph is not body)
    return values


def constant(value: ir.Value | None) -> ir.TensorProtocol | None:
    """The tensor behind a value that no caller can override."""
    if value is None or value.is_graph_input():
        return None
    return ir.convenience.get_const_tensor(value)


def inline(model: ir.Model) -> ir.Model:
    """Replace calls of local functions with their bodies, in place."""
    if model.functions:
        InlinePass()(model)
    return model


def operator_name(node: ir.Node) -> str:
    return f"{node.domain}.{node.op_type}" if node.domain else node.op_type


def live_nodes(graph: ir.Graph) -> list[ir.Node]:
    """The nodes that outputs depend on, those of subgraphs included, in order."""
    needed: set[ir.Value | None] = set(graph.outputs)
    live: list[ir.Node] = []
    for node in reversed(graph):
        if not needed.isdisjoint(node.outputs):
            needed.update(operands(node))
            inner = [each for body in subgraphs(node) for each in live_nodes(body)]
            live += (*reversed(inner), node)
    return live[::-1]
