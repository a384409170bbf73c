"""The graphs of a model: the main one, its functions, and the bodies of their nodes."""

from collections.abc import Iterator

import onnx_ir as ir

from foldry.graph.operators import bodies


def scopes(model: ir.Model) -> list[ir.Graph]:
    return [model.graph, *(function.graph for function in model.functions.values())]


def graphs_in(*outermost: ir.Graph) -> list[ir.Graph]:
    """These graphs, then their bodies at any depth."""
    graphs = [*outermost]
    for graph in graphs:
        graphs += [body for node in graph if node.attributes for body in bodies(node)]
    return graphs


def all_graphs(model: ir.Model) -> list[ir.Graph]:
    return graphs_in(*scopes(model))


def all_nodes(model: ir.Model) -> Iterator[ir.Node]:
    return (node for graph in all_graphs(model) for node in graph)


def defined_in(graph: ir.Graph) -> Iterator[ir.Value]:
    yield from graph.inputs
    yield from [value for value in graph.initializers.values() if not value.is_graph_input()]
    yield from (value for node in graph for value in node.outputs if value.name)
