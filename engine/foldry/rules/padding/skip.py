"""Runs everything between the embeddings and the head on the real tokens alone."""

from collections.abc import Iterable

import onnx_ir as ir

from foldry.algebra import variables
from foldry.graph.facts import facts, operand, rank, shape
from foldry.graph.operators import ELEMENTWISE
from foldry.rewriting import Builder, expect, require, rule
from foldry.rewriting.resized import resized
from foldry.rules.attention.pattern import attention_at, with_rank
from foldry.rules.padding.attending import attend
from foldry.rules.padding.needs import Axes, Grid, keys_needed
from foldry.rules.padding.packing import Packing
from foldry.rules.padding.region import Region, find_region, grid_of

_FIRST_OPSET = 11


@rule("padding.skip", "Softmax")
def skip_padding(node: ir.Node, g: Builder) -> dict[ir.Value, ir.Value]:
    """Gather the tokens that can reach an output, and compute those alone."""
    graph = g.workspace.model.graph
    expect(node.graph is graph)
    attention = attention_at(node)
    grid = grid_of(attention)
    expect(shape(attention.queries)[-2] == grid.tokens != 1)
    keys_needed(attention)
    # One search covers all layers, so only the first asks.
    expect(graph.meta.setdefault("padding", {}).setdefault(grid, node) is node)
    origins = g.workspace.inference.origins
    sized_by = [origins[v][0] for dim in (grid.rows, grid.tokens) for v in variables(dim)]
    region = find_region(graph, grid, sized_by)
    require(any(member.attention for member in region.members.values()), _obstacle(graph, grid))
    require(g.opset >= _FIRST_OPSET, f"this needs opset {_FIRST_OPSET}; use --opset")
    if g.options.device != "cpu":
        g.choose("packed")  # A GPU waits for the count of tokens, and may have had cores to spare.
    return _on_packed_tokens(g, region)


def _obstacle(graph: ir.Graph, grid: Grid) -> str:
    for output in graph.outputs:
        if (facts(output).shape or ())[:2] == (grid.rows, grid.tokens):
            return f"output {output.name!r} shows the padded positions; see --ignore-padding"
    return "the padded positions can reach an output"


def _on_packed_tokens(g: Builder, region: Region) -> dict[ir.Value, ir.Value]:
    packing = Packing(g, region.grid, region.needs)
    done: dict[tuple[ir.Value, Axes], ir.Value] = {}

    def packed(value: ir.Value, axes: Axes, dimensions: int = 0) -> ir.Value:
        if rank(value) < dimensions:
            return packing.pack(with_rank(g, value, dimensions), axes)
        if (value, axes) not in done:
            done[value, axes] = packing.pack(value, axes)
        return done[value, axes]

    spread = {}
    for node, (axes, sources, attention) in reversed(region.members.items()):
        if attention is not None:
            results = [attend(g, attention, packing, packed)]
        else:
            inputs = list(node.inputs)
            dimensions = rank(node.outputs[0]) if node.op_type in ELEMENTWISE else 0
            for position, own in sources.items():
                inputs[position] = packed(operand(node, position), own, dimensions)
            results = list(resized(g, node, inputs, {axes[0]: 1, axes[1]: packing.count}))
        for old, new in zip(node.outputs, results, strict=True):
            done[old, axes] = new
            if not all(demand.packed for demand in region.demands.get(old, ())):
                spread[old] = packing.spread(new, axes)
    g.altered += _with_other_padding(spread, region.grid)
    return spread


def _with_other_padding(spread: Iterable[ir.Value], grid: Grid) -> list[ir.Value]:
    """These values, and what is computed from them for as long as it has the tokens."""
    found = dict.fromkeys(spread)
    pending = list(found)
    while pending:
        for value in (value for node in pending.pop().consumers() for value in node.outputs):
            if value not in found and grid.tokens in (facts(value).shape or ()):
                found[value] = None
                pending.append(value)
    return [value for value in found if not value.is_graph_output()]
