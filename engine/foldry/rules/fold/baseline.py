"""The plain form that every other rule assumes, whichever passes are named."""

import numpy as np
import onnx_ir as ir

from foldry.graph.operators import SEALED_DOMAIN, is_random, signature, signature_of
from foldry.graph.usage import is_read, uses
from foldry.rewriting import Builder, expect, require, rule
from foldry.rewriting.inline import inline
from foldry.rewriting.target import RUNTIME_DOMAIN

_LISTED_TYPES = {
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
}


@rule("fold.dead-code", when=lambda node: not any(map(is_read, node.outputs)), essential=True)
def dead_code(node: ir.Node, g: Builder) -> list[ir.Value]:
    """Remove a node whose results nothing reads."""
    expect(signature_of(node) is not None)
    return []


@rule("fold.constant-node", "Constant", essential=True)
def constant_node(node: ir.Node, g: Builder) -> dict[ir.Value, ir.Value]:
    """Store the tensors of a graph's Constant nodes as initializers."""
    expect(_is_storable(node))
    # All at once, since exporters write thousands; but a later one is no reason for another search.
    assert node.graph is not None
    searched = node.graph.meta.get("constants_stored")
    node.graph.meta["constants_stored"] = True
    nodes = [node] if searched else filter(_is_storable, node.graph)
    return {each.outputs[0]: _stored(*each.attributes.values(), g=g) for each in nodes}


def _is_storable(node: ir.Node) -> bool:
    if node.op_type != "Constant" or node.domain or not uses(node.outputs[0]):
        return False
    return len(node.attributes) == 1 and next(iter(node.attributes)) in ("value", *_LISTED_TYPES)


def _stored(attribute: ir.Attr, *, g: Builder) -> ir.Value:
    if attribute.name == "value":
        return g.stored(attribute.value)
    return g.constant(np.array(attribute.value, _LISTED_TYPES[attribute.name]))


@rule(
    "fold.inline-function",
    when=lambda node: signature_of(node) is None and node.domain != SEALED_DOMAIN,
    essential=True,
)
def inline_function(node: ir.Node, g: Builder) -> list[ir.Value | None]:
    """Replace a call of one of the model's own functions with its body."""
    model = g.workspace.model
    # Where the runtime has a kernel of that name, it runs that and not the body.
    expect(model.functions and node.domain != RUNTIME_DOMAIN)
    expect(node.op_identifier() in model.functions)
    function = model.functions[node.op_identifier()]
    require(not _draws(function, model), "the function draws random numbers")
    for inner in function.all_nodes():
        own, outer = (
            signature(inner.op_type, scope.opset_imports.get(inner.domain, 1), inner.domain)
            for scope in (function, model)
        )
        same = (own and own.schema.since_version) == (outer and outer.schema.since_version)
        require(same, f"{inner.op_type} differs between the function's opset and the model's")
    return inline(g, function.graph, node.inputs, {**function.attributes, **node.attributes})


def _draws(function: ir.Function, model: ir.Model) -> bool:
    reached = [function]
    for caller in reached:
        for node in caller.all_nodes():
            if is_random(node):
                return True
            called = model.functions.get(node.op_identifier())
            reached += [called] if called is not None and called not in reached else []
    return False
