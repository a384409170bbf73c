"""Finds the nodes whose results are needed only for some tokens, from the outputs backwards."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import onnx_ir as ir

from foldry.graph.facts import NotKnown, operand, operands, rank, shape
from foldry.graph.flow import flow
from foldry.graph.operators import ELEMENTWISE, RESHAPES, captures
from foldry.graph.usage import times_read
from foldry.rewriting import NoMatch, expect
from foldry.rules.attention.pattern import Attention, attention_at
from foldry.rules.padding.needs import Axes, Grid, Need, keys_needed, needs_of


class Member(NamedTuple):
    axes: Axes
    sources: dict[int, Axes]
    """For each operand that varies by token, by its position: where it has the batch and tokens."""
    attention: Attention | None = None
    """For the last node of an attention, all of it."""


class Demand(NamedTuple):
    axes: Axes
    packed: bool
    """Whether the reader takes the needed tokens alone, and not the whole grid."""


@dataclass
class Region:
    grid: Grid
    members: dict[ir.Node, Member] = field(default_factory=dict)
    """Last first."""
    needs: list[Need] = field(default_factory=list)
    demands: dict[ir.Value, list[Demand]] = field(default_factory=dict)

    def demand(self, value: ir.Value, axes: Axes, packed: bool) -> None:
        self.demands.setdefault(value, []).append(Demand(axes, packed))


def find_region(graph: ir.Graph, grid: Grid, sized_by: list[ir.Value]) -> Region:
    """What decides which tokens are needed must itself be computed for all of them."""
    attentions = _masked_attentions(graph, grid)
    barred = _ancestors(sized_by)
    while True:
        region = _search(graph, grid, attentions, barred)
        deciding = _ancestors([value for need in region.needs for value in need.reads])
        if deciding.isdisjoint(region.members):
            return region
        barred |= deciding


def _ancestors(values: list[ir.Value]) -> set[ir.Node]:
    found: set[ir.Node] = set()
    pending = list(values)
    while pending:
        if (node := pending.pop().producer()) is not None and node not in found:
            found.add(node)
            pending += [*operands(node), *captures(node)]
    return found


def _search(
    graph: ir.Graph,
    grid: Grid,
    attentions: dict[ir.Node, tuple[Attention, Need]],
    barred: set[ir.Node],
) -> Region:
    inner = {node for attention, _ in attentions.values() for node in attention.nodes}
    region = Region(grid)
    # A need counts only if a member's result reaches it; otherwise its reader gets the true values.
    offered: dict[ir.Value, list[Need]] = {}
    for node in reversed(graph):
        axes = None if node in barred else _agreed_axes(node, region)
        if node in attentions:
            _visit_attention(*attentions[node], axes, region, offered)
        elif node not in inner and not (axes and _joins(node, axes, region, offered)):
            with suppress(NoMatch, NotKnown):
                for position, own, need in needs_of(node, grid):
                    region.demand(operand(node, position), own, packed=False)
                    offered.setdefault(operand(node, position), []).append(need)
    return region


def _masked_attentions(graph: ir.Graph, grid: Grid) -> dict[ir.Node, tuple[Attention, Need]]:
    found = {}
    for node in graph:
        if node.op_type == "Softmax" and not node.domain:
            with suppress(NoMatch, NotKnown):
                attention = attention_at(node)
                expect(grid_of(attention) == grid)
                found[attention.mix] = attention, keys_needed(attention)
    return found


def grid_of(attention: Attention) -> Grid:
    keys, values = shape(attention.keys), shape(attention.values)
    scores = shape(attention.softmax.outputs[0])
    expect(len(keys) == len(values) == len(scores) > 2)
    expect((keys[0], keys[-1]) == (values[0], values[-2]) == (scores[0], scores[-1]))
    return Grid(keys[0], keys[-1])


def _agreed_axes(node: ir.Node, region: Region) -> Axes | None:
    """Where the results have the grid, if every reader needs only some of its tokens."""
    demands = [demand for value in node.outputs for demand in region.demands.get(value, ())]
    axes = {demand.axes for demand in demands}
    return axes.pop() if len(demands) == times_read(node) and len(axes) == 1 else None


def _visit_attention(
    attention: Attention,
    need: Need,
    axes: Axes | None,
    region: Region,
    offered: dict[ir.Value, list[Need]],
) -> None:
    last, queries = rank(attention.keys) - 1, shape(attention.queries)
    own_tokens = len(queries) == last + 1 and Grid(queries[0], queries[-2]) == region.grid
    packed = own_tokens and axes == (0, last - 1)
    if packed:
        _admit(attention.mix, Member((0, last - 1), {}, attention), region, offered)
        region.needs.append(need)
        region.demand(attention.queries, (0, last - 1), packed)
    for value, token_axis in ((attention.keys, last), (attention.values, last - 1)):
        region.demand(value, (0, token_axis), packed)
        offered.setdefault(value, []).append(need)


def _joins(node: ir.Node, axes: Axes, region: Region, offered: dict[ir.Value, list[Need]]) -> bool:
    """Take in a node that works token by token."""
    try:
        rows, tokens = flow(node, axes[0]), flow(node, axes[1])
        sources = _sources(node, axes, rows, tokens, region.grid)
    except (NoMatch, NotKnown):
        return False
    packed = any(d.packed for value in node.outputs for d in region.demands.get(value, ()))
    # Tokens are spread out again before a change of layout, while each is in one piece.
    if packed or node.op_type not in {*RESHAPES, "Transpose"}:
        _admit(node, Member(axes, sources), region, offered)
        packed = True
    else:
        offered.setdefault(operand(node, 0), []).extend(offered.get(node.outputs[0], ()))
    for position, own in sources.items():
        value = operand(node, position)
        has_both = own == (rows.get(position), tokens.get(position))
        if has_both and Grid(*(shape(value)[axis] for axis in own)) == region.grid:
            region.demand(value, own, packed)
    return True


def _admit(
    node: ir.Node, member: Member, region: Region, offered: dict[ir.Value, list[Need]]
) -> None:
    region.members[node] = member
    region.needs += [need for value in node.outputs for need in offered.get(value, ())]


def _sources(
    node: ir.Node, axes: Axes, rows: dict[int, int], tokens: dict[int, int], grid: Grid
) -> dict[int, Axes]:
    expect(tokens and node.op_type != "Expand")
    if node.op_type in ELEMENTWISE:
        # These are brought to the result's rank, and stretched over the grid if need be.
        return dict.fromkeys(tokens.keys() | (rows.keys() if grid.rows != 1 else ()), axes)
    expect(rows.keys() == tokens.keys() and all(rows[i] != tokens[i] for i in rows))
    return {position: (rows[position], tokens[position]) for position in tokens}
