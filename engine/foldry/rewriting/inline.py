"""Copies a body into a replacement: a branch, a local function or an operator's definition."""

from collections.abc import Mapping, Sequence

import onnx_ir as ir

from foldry.graph.operators import is_random, signature
from foldry.rewriting.builder import Builder


def inline(
    g: Builder,
    body: ir.Graph,
    arguments: Sequence[ir.Value | None] = (),
    attributes: Mapping[str, ir.Attr] | None = None,
) -> list[ir.Value | None]:
    """Build the body's nodes on these arguments, and return its results.

    `attributes` are what a function's attribute references stand for.
    """
    padded = [*arguments, *[None] * (len(body.inputs) - len(arguments))]
    copier = _Copier(g, dict(zip(body.inputs, padded, strict=False)), attributes)
    for value in body.initializers.values():
        if value.const_value is not None and not value.is_graph_input():
            copier.copies[value] = g.stored(value.const_value)
    for node in body:
        g.add(copier.node(node))
    return [copier.copies.get(value, value) for value in body.outputs]


class _Copier:
    def __init__(
        self,
        g: Builder,
        copies: dict[ir.Value, ir.Value | None],
        attributes: Mapping[str, ir.Attr] | None,
    ) -> None:
        self._g, self.copies, self._attributes = g, copies, attributes

    def node(self, node: ir.Node) -> ir.Node:
        workspace = self._g.workspace
        version = workspace.model.opset_imports.get(node.domain, 1)
        # The checker finds random and unknown operators by their names. A branch is inlined once.
        named = self._attributes is None and (
            is_random(node) or signature(node.op_type, version, node.domain) is None
        )
        return ir.Node(
            node.domain,
            node.op_type,
            [None if value is None else self.copies.get(value, value) for value in node.inputs],
            [
                copy
                for attribute in node.attributes.values()
                if (copy := self._attribute(attribute))
            ],
            overload=node.overload,
            outputs=[self._value(value, keep_name=named) for value in node.outputs],
            version=version,
            name=workspace.fresh_name(),
        )

    def _value(self, value: ir.Value, keep_name: bool = False) -> ir.Value:
        name = value.name if keep_name or not value.name else self._g.workspace.fresh_name()
        copy = ir.Value(name=name, const_value=value.const_value)
        if (
            keep_name
            or self._attributes is None
            or value.is_graph_input()
            or value.is_graph_output()
        ):
            copy.type = value.type
            copy.shape = value.shape
        self.copies[value] = copy
        return copy

    def _attribute(self, attribute: ir.Attr) -> ir.Attr | None:
        if attribute.is_ref():
            given = (self._attributes or {}).get(str(attribute.ref_attr_name))
            if given is None or given.value is None:
                return None
            attribute = ir.Attr(attribute.name, given.type, given.value)
        if attribute.type == ir.AttributeType.GRAPH:
            return ir.AttrGraph(attribute.name, self._graph(attribute.as_graph()))
        if attribute.type == ir.AttributeType.GRAPHS:
            return ir.AttrGraphs(attribute.name, [self._graph(g) for g in attribute.as_graphs()])
        return attribute

    def _graph(self, graph: ir.Graph) -> ir.Graph:
        inputs = [self._value(value) for value in graph.inputs]
        initializers = [self.copies.get(v) or self._value(v) for v in graph.initializers.values()]
        nodes = [self.node(node) for node in graph]
        outputs = [self.copies.get(value) or value for value in graph.outputs]
        return ir.Graph(inputs, outputs, nodes=nodes, initializers=initializers, name=graph.name)
