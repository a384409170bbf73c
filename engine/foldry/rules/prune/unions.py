"""Several selections from one tensor, made from their union, which pruning can then move."""

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import axis_of, constant, operand, rank, shape
from foldry.graph.flow import flow
from foldry.graph.operators import kind
from foldry.graph.usage import uses
from foldry.rewriting import Builder, expect, rule
from foldry.rules.prune.selection import is_a_small_part, only_moves

_MOST_READERS = 8


@rule("prune.gather-union", "Gather")
def gather_union(node: ir.Node, g: Builder) -> dict[ir.Value, ir.Value]:
    """Gather at once all the positions that several Gathers read, as for two class tokens."""
    source = operand(node, 0)
    maker, readers = source.producer(), uses(source)
    expect(1 < len(readers) <= _MOST_READERS and not source.is_graph_output())
    expect(maker is not None and maker.graph is node.graph and not only_moves(maker))
    axis = axis_of(node, rank(source))
    expect(maker and flow(maker, axis))
    for reader, position in readers:
        expect(kind(reader) == "Gather" and position == 0 and reader.graph is node.graph)
        expect(axis_of(reader, rank(source)) == axis)
    indices = {reader: constant(operand(reader, 1)) for reader, _ in readers}
    union = np.unique(np.concatenate([own.ravel() for own in indices.values()]))
    expect(is_a_small_part(union.size, shape(source)[axis]) and union.size)
    gathered = g.like(node, source, g.constant(union))
    return {
        reader.outputs[0]: g.like(reader, gathered, g.constant(np.searchsorted(union, own)))
        for reader, own in indices.items()
    }
