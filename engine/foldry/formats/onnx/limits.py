"""How large and how deep a graph may be once its functions are inlined, found without inlining."""

import graphlib
import re
from collections import Counter
from dataclasses import dataclass, field

from onnx import ModelProto

from foldry.formats.errors import UnreadableError
from foldry.formats.onnx.structure import Operator
from foldry.formats.onnx.walk import Body, subgraphs

MAX_NODES = 2_000_000
MAX_SUBGRAPH_DEPTH = 30
"""Protobuf parses 100 levels of messages, and each subgraph takes three."""
MAX_CALL_DEPTH = 100
"""As in ONNX Runtime."""


@dataclass
class _Extent:
    nodes: int = 0
    subgraph_depth: int = 0
    call_depth: int = 0
    calls: Counter[tuple[Operator, int]] = field(default_factory=Counter)
    """How often each function is called at each depth of subgraphs."""


def check_limits(model: ModelProto) -> None:
    bodies: dict[Operator | None, Body] = {
        (f.domain, f.name, f.overload): f for f in model.functions
    }
    bodies[None] = model.graph
    extents = {key: _Extent() for key in bodies}
    for key, body in bodies.items():
        _add(body, 0, extents[key], extents)
    callees = {key: {callee for callee, _ in extent.calls} for key, extent in extents.items()}
    try:
        order = list(graphlib.TopologicalSorter[Operator | None](callees).static_order())
    except graphlib.CycleError:
        return  # A fault of the structure, which is named there.
    for extent in map(extents.__getitem__, order):
        for (callee, depth), count in extent.calls.items():
            inlined = extents[callee]
            extent.nodes += count * (inlined.nodes - 1)
            extent.subgraph_depth = max(extent.subgraph_depth, depth + inlined.subgraph_depth)
            extent.call_depth = max(extent.call_depth, 1 + inlined.call_depth)
        _require_within(extent)


def too_deep() -> UnreadableError:
    return UnreadableError(
        f"is nested too deeply: subgraphs may go {MAX_SUBGRAPH_DEPTH} levels deep. "
        "Flatten its branches and loops.",
        "limit-exceeded",
    )


def is_about_depth(error: Exception) -> bool:
    """Whether protobuf's parser or ONNX's gave up at its own limit, which only the text tells."""
    return re.search(r"MaxDepth|Maximum parser recursion depth", str(error)) is not None


def _add(body: Body, depth: int, extent: _Extent, known: dict[Operator | None, _Extent]) -> None:
    extent.nodes += len(body.node)
    extent.subgraph_depth = max(extent.subgraph_depth, depth)
    _require_within(extent)
    for node in body.node:
        if (operator := (node.domain, node.op_type, node.overload)) in known:
            extent.calls[operator, depth] += 1
        for attribute in node.attribute:
            for graph in subgraphs(attribute):
                _add(graph, depth + 1, extent, known)


def _require_within(extent: _Extent) -> None:
    if extent.nodes > MAX_NODES:
        raise UnreadableError(
            f"has more than {MAX_NODES:,} nodes, counting subgraphs and every call of a function. "
            "Split it, or export repeated steps as a Loop.",
            "limit-exceeded",
        )
    if extent.subgraph_depth > MAX_SUBGRAPH_DEPTH:
        raise too_deep()
    if extent.call_depth > MAX_CALL_DEPTH:
        raise UnreadableError(
            f"has functions that call each other more than {MAX_CALL_DEPTH} deep. Inline some.",
            "limit-exceeded",
        )
