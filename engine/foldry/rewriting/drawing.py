"""A small picture of one rewrite, for the report."""

from collections.abc import Collection, Mapping, Sequence
from itertools import islice

import onnx_ir as ir

from foldry.graph.facts import is_literal
from foldry.rewriting.proposal import Proposal
from foldry_schemas.drawing import Box, Drawing

_MOST_OPERATORS = 12
_MOST_ENDS = 6
_LOOK_BACK = 80

Reads = Mapping[ir.Node, Sequence[ir.Value | None]]


class Observer:
    """Made before a rewrite is committed, since the nodes that go then forget their inputs."""

    def __init__(self, node: ir.Node, proposal: Proposal) -> None:
        assert node.graph is not None
        self._graph, self._size, self._made = node.graph, len(node.graph), proposal.g.nodes
        pairs = islice(proposal.pairs.items(), _MOST_ENDS)
        self._results = [(old.name or "", old, new) for old, new in pairs]
        self._behind = _behind([node, *(old.producer() for _, old, _ in self._results)])

    def draw(self, summary: str) -> Drawing:
        gone = {node: read for node, read in self._behind.items() if node.graph is None}
        made = {node: node.inputs for node in reversed(self._made) if node.graph is not None}
        gone_count = max(self._size + len(made) - len(self._graph), len(gone))
        return Drawing(
            summary=summary,
            before=_boxes(gone, gone_count, [(name, old) for name, old, _ in self._results]),
            after=_boxes(made, len(made), [(name, new) for name, _, new in self._results]),
        )


def _behind(roots: Sequence[ir.Node | None]) -> Reads:
    """The nearest nodes first."""
    reads: dict[ir.Node, Sequence[ir.Value | None]] = {}
    pending = list(roots)
    for node in pending:
        if node is not None and node not in reads and len(reads) < _LOOK_BACK:
            reads[node] = tuple(node.inputs)
            pending += [value.producer() for value in node.inputs if value is not None]
    return reads


def _boxes(reads: Reads, count: int, results: Collection[tuple[str, ir.Value]]) -> list[Box]:
    shown = list(islice(reads, _MOST_OPERATORS))
    boxes = [Box(kind="operator", label=node.op_type) for node in shown]
    places: dict[ir.Node | ir.Value | None, int] = {node: n for n, node in enumerate(shown)}
    if count > len(shown):
        places[None] = len(boxes)
        boxes.append(Box(kind="more", label=f"{count - len(shown):,} more"))

    def place(value: ir.Value) -> int:
        node = value.producer()
        if node is not None and node in places:
            return places[node]
        if node is not None and None in places and (node in reads or node.graph is None):
            return places[None]
        # A constant is drawn beside each reader, which saves long lines.
        if value not in places or boxes[places[value]].kind == "constant":
            places[value] = len(boxes)
            boxes.append(_operand(value))
        return places[value]

    for node, box in zip(shown, boxes[:], strict=False):
        box.reads = [place(value) for value in reads[node][:_MOST_ENDS] if value is not None]
    for name, value in results:
        source = place(value)
        boxes.append(Box(kind="result", label=name, reads=[source]))
    return boxes


def _operand(value: ir.Value) -> Box:
    tensor = value.const_value
    if tensor is None or (value.graph is not None and not is_literal(value)):
        return Box(kind="input", label=value.name or "")
    if tensor.size == 1 and tensor.dtype != ir.DataType.STRING:
        return Box(kind="constant", label=f"{tensor.numpy().item():.4g}")
    return Box(kind="constant", label=f"[{'×'.join(map(str, tensor.shape))}]")
