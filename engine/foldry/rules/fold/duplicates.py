"""What is stored or computed twice."""

from collections.abc import Hashable, Sequence

import onnx_ir as ir

from foldry.graph.facts import is_literal, operands
from foldry.graph.operators import bodies, is_pure
from foldry.rewriting import Builder, NoMatch, expect, rule
from foldry.rewriting.edit import is_read

_COMMUTATIVE = frozenset({"Add", "And", "Equal", "Mul", "Or", "Xor"})


@rule("fold.duplicate-weight")
def duplicate_weight(node: ir.Node, g: Builder) -> dict[ir.Value, ir.Value]:
    """Store equal constants once."""
    # In training, ONNX Runtime updates the statistics in place.
    expect(node.op_type != "BatchNormalization" or len(node.outputs) == 1)
    unseen = [v for v in operands(node) if is_literal(v) and not v.is_graph_output()]
    twins = {value: twin for value in unseen if (twin := g.first_equal(value)) is not value}
    expect(twins)
    return twins


@rule("fold.common-subexpression", local=False)
def common_subexpression(node: ir.Node, g: Builder) -> Sequence[ir.Value]:
    """Reuse an earlier node that computes the same thing."""
    inputs = tuple(node.inputs)
    key = node.op_type, frozenset(inputs) if node.op_type in _COMMUTATIVE else inputs
    expect(inputs and node.op_type != "Identity")
    for passed in g.workspace.earlier:
        for twin in passed.get(key, ()):
            if twin.graph is not None and twin is not node and _computes_the_same(twin, node):
                return twin.outputs
    g.workspace.earlier[-1].setdefault(key, []).append(node)
    raise NoMatch


def _computes_the_same(twin: ir.Node, node: ir.Node) -> bool:
    return (
        (twin.domain, len(twin.outputs)) == (node.domain, len(node.outputs))
        and set(twin.inputs) == set(node.inputs)
        and not any(bodies(node))
        and not any(bodies(twin))
        and _attributes(twin) == _attributes(node)
        and is_pure(node)
        and all(a.name or not is_read(b) for a, b in zip(twin.outputs, node.outputs, strict=True))
    )


def _attributes(node: ir.Node) -> dict[str, Hashable]:
    return {name: _bits(attribute) for name, attribute in node.attributes.items()}


def _bits(attribute: ir.Attr) -> Hashable:
    if attribute.type == ir.AttributeType.TENSOR:
        tensor = attribute.as_tensor()
        return tensor.dtype, tensor.shape.numpy(), tensor.tobytes()
    # As text, 0.0 and -0.0 differ.
    return repr(list(attribute.value) if isinstance(attribute.value, tuple) else attribute.value)
