"""Finding the original's random and opaque operators again in a rewritten model."""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence

import onnx_ir as ir


def signature(node: ir.Node) -> Hashable:
    """What a node does, whatever its inputs are called."""
    attributes = sorted((name, _content(attribute)) for name, attribute in node.attributes.items())
    return node.domain, node.op_type, tuple(attributes)


def pair(originals: Sequence[ir.Node], nodes: Sequence[ir.Node]) -> dict[ir.Node, int]:
    """Map nodes to the positions of their originals.

    Output names decide. Inlining a function invents names, so the rest are paired in order.
    """
    paired: dict[ir.Node, int] = {}
    for key in (lambda node: (signature(node), node.outputs[0].name), signature):
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        taken = set(paired.values())
        for position, original in enumerate(originals):
            if position not in taken:
                waiting[key(original)].append(position)
        for node in nodes:
            if node not in paired and (positions := waiting[key(node)]):
                paired[node] = positions.popleft()
    return paired


def _content(attribute: ir.Attr) -> Hashable:
    if attribute.type in (ir.AttributeType.GRAPH, ir.AttributeType.GRAPHS):
        return None
    return ir.serde.serialize_attribute(attribute).SerializeToString()
