"""Questions about graphs that several parts of checking ask."""

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from foldry.graph.operators import bodies


def operands(node: ir.Node) -> list[ir.Value | None]:
    """A node's inputs, then each read of an outer value by its subgraphs."""
    values = list(node.inputs)
    for body in bodies(node):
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


def inlined_graph(model: ir.Model) -> ir.Graph:
    """The main graph without calls of local functions, to read only: it may be the model's own."""
    return (inline(model.clone()) if model.functions else model).graph


def live_nodes(graph: ir.Graph) -> list[ir.Node]:
    """The nodes that outputs depend on, those of subgraphs included, in order."""
    needed: set[ir.Value | None] = set(graph.outputs)
    live: list[ir.Node] = []
    for node in reversed(graph):
        if not needed.isdisjoint(node.outputs):
            needed.update(operands(node))
            inner = [each for body in bodies(node) for each in live_nodes(body)]
            live += (*reversed(inner), node)
    return live[::-1]


def drop_dead_nodes(model: ir.Model) -> None:
    """The runtime refuses an unknown operator even where nothing reads it."""
    live = set(live_nodes(model.graph))
    for node in reversed(list(model.graph.all_nodes())):
        if node not in live and node.graph is not None:
            for position in range(len(node.inputs)):
                node.replace_input_with(position, None)
            node.graph.remove(node)


def same_tensor(a: ir.TensorProtocol, b: ir.TensorProtocol | None) -> bool:
    if b is None or (a.dtype, a.shape) != (b.dtype, b.shape):
        return False
    if a.dtype == ir.DataType.STRING:
        return np.array_equal(a.numpy(), b.numpy())
    return a is b or a.tobytes() == b.tobytes()
