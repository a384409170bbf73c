"""Which nodes came from which source operator, so that untouched ones go back as they came."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import onnx_ir as ir

from foldry.graph.operators import bodies

_KEY = "foldry.origin"


class Untouched(NamedTuple):
    """A source operator whose whole translation is still in the graph."""

    source: object
    inputs: list[ir.Value | None]
    """What it reads now. None stands for an operand that the translation did not pass on."""
    outputs: list[ir.Value]


class _Result(NamedTuple):
    node: int
    position: int


@dataclass(frozen=True, eq=False)
class _Origin:
    source: object
    forms: list[Hashable]
    wiring: list[list[int | _Result | ir.TensorProtocol | None]]
    """Each operand of each node: an input's number, an earlier result, or a constant."""
    inputs: list[int | None]
    """The number under which the wiring knows each input, as a value may be given twice."""
    outputs: list[_Result]


def remember(
    source: object,
    nodes: Sequence[ir.Node],
    inputs: Sequence[ir.Value | None],
    outputs: Sequence[ir.Value],
) -> None:
    made = {v: _Result(n, i) for n, node in enumerate(nodes) for i, v in enumerate(node.outputs)}
    if not all(value in made for value in outputs):
        return  # It passes a value through, and has nothing of its own to recognize.
    given = {value: inputs.index(value) for value in inputs if value is not None}
    places: dict[ir.Value, int | _Result] = {**given, **made}
    wiring = [
        [None if v is None else places.get(v, v.const_value) for v in n.inputs] for n in nodes
    ]
    aliases = [None if value is None else given[value] for value in inputs]
    origin = _Origin(source, [*map(_form, nodes)], wiring, aliases, [made[v] for v in outputs])
    for node in nodes:
        node.meta[_KEY] = origin


def source_of(node: ir.Node) -> object | None:
    """The source operator that the node is a part of; None if a rule made it."""
    origin: _Origin | None = node.meta.get(_KEY)
    return origin and origin.source


def steps(graph: ir.Graph) -> Iterator[Untouched | ir.Node]:
    """The graph in order: whole source operators where possible, and otherwise single nodes."""
    groups: dict[_Origin | None, list[ir.Node]] = {}
    for node in graph:
        groups.setdefault(node.meta.get(_KEY), []).append(node)
    order = {node: n for n, node in enumerate(graph)}
    whole = {o: _untouched(o, nodes, order) if o else None for o, nodes in groups.items()}
    for node in graph:
        origin = node.meta.get(_KEY)
        if (untouched := whole[origin]) is None:
            yield node
        elif node is groups[origin][-1]:
            yield untouched


def _form(node: ir.Node) -> Hashable:
    inner = tuple(each.name for body in bodies(node) for each in body.all_nodes())
    return node.name, len(node.inputs), len(node.outputs), tuple(node.attributes), inner


def _untouched(
    origin: _Origin, nodes: list[ir.Node], order: dict[ir.Node, int]
) -> Untouched | None:
    if [*map(_form, nodes)] != origin.forms:
        return None
    read: dict[int | None, ir.Value | None] = {}
    for node, wires in zip(nodes, origin.wiring, strict=True):
        for value, wire in zip(node.inputs, wires, strict=True):
            if isinstance(wire, _Result):
                intact = value is nodes[wire.node].outputs[wire.position]
            elif isinstance(wire, int):
                intact = read.setdefault(wire, value) is value
            else:
                intact = _holds(value, wire)
            if not intact:
                return None
    outputs = [nodes[result.node].outputs[result.position] for result in origin.outputs]
    for value in (value for node in nodes for value in node.outputs):
        outsiders = [reader for reader in value.consumers() if reader not in nodes]
        if value not in outputs and (outsiders or value.is_graph_output()):
            return None
        if len(nodes) > 1 and any(_place(r, order) < order[nodes[-1]] for r in outsiders):
            return None
    return Untouched(origin.source, [read.get(number) for number in origin.inputs], outputs)


def _place(reader: ir.Node, order: dict[ir.Node, int]) -> int:
    """A reader inside a body is taken to come first, as its holder is not known here."""
    return order.get(reader, -1)


def _holds(value: ir.Value | None, tensor: ir.TensorProtocol | None) -> bool:
    if value is None or tensor is None:
        return value is None and tensor is None
    own = value.const_value
    return own is tensor or (
        own is not None
        and (own.dtype, own.shape) == (tensor.dtype, tensor.shape)
        and own.tobytes() == tensor.tobytes()
    )
