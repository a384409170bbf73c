"""What to time for a rewrite: the nodes that it replaces, among their neighbours.

The runtime fuses activations into products, and keeps a blocked layout from one convolution to the
next. Timed alone, a region would not show what it does to either.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import onnx_ir as ir

from foldry.choosing.excerpt import Excerpt, excerpt
from foldry.graph.facts import facts, operands
from foldry.graph.operators import ELEMENTWISE, captures
from foldry.graph.usage import is_read
from foldry.rewriting.proposal import Proposal

_MOST_NEIGHBOURS = 12


@dataclass
class Region:
    replaced: list[ir.Node]
    before: Excerpt
    after: Excerpt


def region_of(proposal: Proposal, *, alone: bool) -> Region:
    replaced, made = _replaced(proposal), proposal.g.nodes
    core = {*replaced, *made}
    kinds = ELEMENTWISE | ({"Conv", "MaxPool"} if any(n.op_type == "Conv" for n in core) else set())

    def readers(node: ir.Node) -> Iterable[ir.Node]:
        return (reader for value in node.outputs for reader in value.consumers())

    def makers(node: ir.Node) -> Iterable[ir.Node]:
        return filter(None, (value.producer() for value in operands(node)))

    def belongs(node: ir.Node) -> bool:
        is_near = node.op_type in kinds and node.graph is proposal.g.anchor.graph
        return is_near and node not in core and not alone

    later = _neighbours(replaced, readers, belongs)
    inside = core.union(later, _neighbours(replaced, makers, belongs))
    results = [*proposal.pairs, *(value for node in later for value in node.outputs)]
    outputs = [
        value
        for value in results
        if value.is_graph_output() or any(reader not in inside for reader in value.consumers())
    ]

    def takes(node: ir.Node) -> bool:
        # Sizes come along, so that the runtime infers as much as it does in the whole model.
        return node in inside or facts(node.outputs[0]).elements is not None

    return Region(replaced, excerpt(outputs, takes), excerpt(outputs, takes, proposal.pairs))


def _replaced(proposal: Proposal) -> list[ir.Node]:
    """The nodes that nothing would read any more."""
    gone: dict[ir.Node, None] = {}

    def stays(value: ir.Value) -> bool:
        if value in proposal.pairs or not is_read(value):
            return False
        return value.is_graph_output() or any(use.node not in gone for use in value.uses())

    pending = list(proposal.pairs)
    while pending:
        node = pending.pop().producer()
        if node is not None and node not in gone and not any(map(stays, node.outputs)):
            gone[node] = None
            pending += [*operands(node), *captures(node)]
    return list(gone)


def _neighbours(
    start: list[ir.Node],
    beside: Callable[[ir.Node], Iterable[ir.Node]],
    belongs: Callable[[ir.Node], bool],
) -> list[ir.Node]:
    """The nearest nodes in one direction, up to and including the next convolution."""
    reached = list(start)
    found: list[ir.Node] = []
    for node in reached:
        for other in beside(node):
            if belongs(other) and other not in found and len(found) < _MOST_NEIGHBOURS:
                found.append(other)
                reached += [] if other.op_type == "Conv" else [other]
    return found
