"""Which operators the runtime cannot run, found by loading each kind on its own."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

import onnx_ir as ir
from onnx_ir.passes.common import ShapeInferencePass

from foldry import runtime
from foldry.checking.graphs import inline, operands
from foldry.graph.operators import bodies, kind

_OWNER = "foldry.owner"


@dataclass
class Unrunnable:
    """The obstacles in one model. Main-graph nodes are known by their positions."""

    unknown: set[tuple[str, str]] = field(default_factory=set)
    """The operators that the runtime has never heard of, by domain and type."""
    names: set[str] = field(default_factory=set)
    """Every obstacle, as the verdict calls it."""
    holders: set[int] = field(default_factory=set)
    """The nodes that are obstacles, or hold one in a subgraph or function."""
    untouchable: set[int] = field(default_factory=set)
    """The holders that must stay as they are, because no check can see into them."""


def with_types(model: ir.Model) -> ir.Model:
    """Fill in the types and shapes that can be inferred, in place."""
    ShapeInferencePass(check_type=False, strict_mode=False)(model)
    return model


def find_unrunnable(original: ir.Model) -> Unrunnable:
    model = original.clone()
    for position, node in enumerate(model.graph):
        node.metadata_props[_OWNER] = str(position)  # Inlined nodes inherit it.
    with_types(inline(model))
    found, refusals = Unrunnable(), dict[Hashable, str]()
    for top in model.graph:
        owner = int(top.metadata_props[_OWNER])
        for node in _with_bodies(top):
            types = tuple(value and value.dtype for value in (*node.inputs, *node.outputs))
            key = node.domain, node.op_type, types
            if key not in refusals:
                refusals[key] = _refusal(node, model)
            if "is not a registered" in refusals[key] or "No Op registered" in refusals[key]:
                found.unknown.add((node.domain, node.op_type))
                found.names.add(kind(node))
                found.holders.add(owner)
                # The rewriter keeps off unknown domains of its own accord.
                if not node.domain or (node is not top and not _can_pass_on_inputs(node)):
                    found.untouchable.add(owner)
            elif "Could not find an implementation" in refusals[key]:
                dtype = next(filter(None, types), None)
                found.names.add(f"{kind(node)} on {str(dtype).lower()}")
                found.holders.add(owner)
                found.untouchable.add(owner)
    return found


def with_descendants(graph: ir.Graph, positions: set[int]) -> set[int]:
    """These nodes and all that depend on them."""
    reached, tainted = set(), set[ir.Value | None]()
    for position, node in enumerate(graph):
        if position in positions or not tainted.isdisjoint(operands(node)):
            reached.add(position)
            tainted.update(node.outputs)
    return reached


def _with_bodies(node: ir.Node) -> Iterable[ir.Node]:
    yield node
    for body in bodies(node):
        yield from body.all_nodes()


def _can_pass_on_inputs(node: ir.Node) -> bool:
    """A stand-in inside a subgraph shows its inputs only by mixing them into float results."""
    numeric = all(
        value is None
        or value.type is None
        or (isinstance(value.type, ir.TensorType) and value.dtype != ir.DataType.STRING)
        for value in operands(node)
    )
    return numeric and all(v.dtype is None or v.dtype.is_floating_point() for v in node.outputs)


def _refusal(node: ir.Node, model: ir.Model) -> str:
    """What the runtime says when it loads this node alone; nothing if it is content."""
    if node.op_type in ("Constant", "If", "Loop", "Scan", "SequenceMap") and not node.domain:
        return ""
    guess = ir.TensorType(ir.DataType.FLOAT)
    inputs = [
        value and ir.Value(name=f"in{i}", type=value.type or guess)
        for i, value in enumerate(node.inputs)
    ]
    attributes = [a for a in node.attributes.values() if a.type != ir.AttributeType.GRAPH]
    outputs = [ir.Value(name=f"out{i}") for i in range(len(node.outputs))]
    alone = ir.Node(node.domain, node.op_type, inputs, attributes, outputs=outputs)
    graph = ir.Graph(
        [value for value in inputs if value is not None],
        outputs,
        nodes=[alone],
        opset_imports=dict(model.opset_imports),
        name="alone",
    )
    proto = ir.to_proto(ir.Model(graph, ir_version=model.ir_version))
    try:
        runtime.open_session(proto.SerializeToString(), optimized=False)
    except Exception as error:  # The runtime's errors share no narrower base.
        guessed = any(value is not None and value.type is None for value in node.inputs)
        return "" if guessed and "NOT_IMPLEMENTED" in str(error) else str(error)
    return ""
