"""What is stored or computed twice."""

from collections.abc import Hashable, Iterable, Sequence

import onnx_ir as ir

from foldry.graph.facts import is_literal, operands
from foldry.graph.operators import COMMUTATIVE, bodies, is_pure
from foldry.graph.usage import is_read, uses
from foldry.rewriting import Builder, NoMatch, expect, rule
from foldry.rewriting.constants import is_interned

_FEW_READERS = 16


def _unseen_weights(node: ir.Node) -> list[ir.Value]:
    return [v for v in node.inputs if v is not None and is_literal(v) and not is_interned(v)]


@rule("fold.duplicate-weight", when=_unseen_weights)
def duplicate_weight(node: ir.Node, g: Builder) -> dict[ir.Value, ir.Value]:
    """Store equal constants once."""
    # In training, ONNX Runtime updates the statistics in place.
    expect(node.op_type != "BatchNormalization" or len(node.outputs) == 1)
    unseen = [value for value in _unseen_weights(node) if not value.is_graph_output()]
    twins = {value: twin for value in unseen if (twin := g.first_equal(value)) is not value}
    expect(twins)
    for twin in twins.values():
        twin.meta["duplicates"] = twin.meta.get("duplicates", 0) + 1
    return twins


def _shares_all_operands(node: ir.Node) -> bool:
    for value in node.inputs:
        if value is not None and len(uses(value)) < 2:
            return False
    return any(node.inputs) and node.op_type != "Identity"


@rule("fold.common-subexpression", when=_shares_all_operands, local=False)
def common_subexpression(node: ir.Node, g: Builder) -> Sequence[ir.Value]:
    """Reuse an earlier node that computes the same thing."""
    expect(not bodies(node))
    for twin in _possible_twins(node, g):
        alike = twin.op_type == node.op_type and any(twin in seen for seen in g.workspace.passed)
        if alike and twin is not node and _computes_the_same(twin, node):
            return twin.outputs
    raise NoMatch


def _possible_twins(node: ir.Node, g: Builder) -> Iterable[ir.Node]:
    readers = min(map(uses, operands(node)), key=len)
    if len(readers) <= _FEW_READERS:
        return [use.node for use in readers]
    key = node.op_type, frozenset(node.inputs), frozenset(_attributes(node).items())
    alike = g.workspace.once_a_sweep(key, dict[ir.Node, None])
    alike[node] = None
    return alike


def _computes_the_same(twin: ir.Node, node: ir.Node) -> bool:
    swapped = node.op_type in COMMUTATIVE and twin.inputs == node.inputs[::-1]
    return (
        (twin.inputs == node.inputs or swapped)
        and (twin.domain, len(twin.outputs)) == (node.domain, len(node.outputs))
        and _attributes(twin) == _attributes(node)
        and is_pure(node)
        and all(a.name or not is_read(b) for a, b in zip(twin.outputs, node.outputs, strict=True))
    )


def _attributes(node: ir.Node) -> dict[str, Hashable]:
    return {name: _bits(attribute) for name, attribute in node.attributes.items()}


def _bits(attribute: ir.Attr) -> Hashable:
    if attribute.type == ir.AttributeType.TENSOR:
        tensor = attribute.value
        return tensor.dtype, tensor.shape.numpy(), tensor.tobytes()
    # As text, 0.0 and -0.0 differ.
    return repr(list(attribute.value) if isinstance(attribute.value, tuple) else attribute.value)
