"""The function bodies by which the ONNX standard defines some of its operators."""

from functools import lru_cache
from typing import Any

import onnx
import onnx_ir as ir

from foldry.graph.facts import dtype, facts
from foldry.graph.operators import is_random, signature_of
from foldry.rewriting import Builder, NoMatch, expect, require
from foldry.rewriting.inline import inline


def by_definition(node: ir.Node, g: Builder) -> list[ir.Value | None]:
    """The operator's body, which may be written for another opset than the model's."""
    if (known := signature_of(node)) is None:
        raise NoMatch
    require(not is_random(node), "its definition would draw other random numbers")
    schema: Any = known.schema  # Its stubs lack the function bodies.
    contextual = schema.context_dependent_function_opset_versions
    expect(versions := [*schema.function_opset_versions, *contextual])
    version = max((v for v in versions if v <= g.opset), default=min(versions))
    if version in contextual:
        types = [_type(value).SerializeToString() for value in node.inputs]
        call = ir.serde.serialize_node(node).SerializeToString()
        encoded = schema.get_context_dependent_function_with_opset_version(version, call, types)
    else:
        encoded = schema.get_function_with_opset_version(version)
    body = _parse(encoded)
    expect(len(body))
    defaults = {
        name: ir.serde.deserialize_attribute(attribute.default_value)
        for name, attribute in schema.attributes.items()
        if name in known.defaults
    }
    results = inline(g, body, node.inputs, {**defaults, **node.attributes})
    # A body lists every output of the schema, even those that it does not compute.
    return [new if old.producer() else None for old, new in zip(body.outputs, results, strict=True)]


@lru_cache(maxsize=256)
def _parse(encoded: bytes) -> ir.Graph:
    proto = onnx.FunctionProto.FromString(encoded)
    outputs = list(proto.output)
    del proto.output[:]
    body = ir.serde.deserialize_function(proto).graph
    computed = {value.name: value for node in body for value in node.outputs}
    body.outputs.extend(computed.get(name) or ir.Value(name=name) for name in outputs)
    return body


def _type(value: ir.Value | None) -> onnx.TypeProto:
    if value is None:
        return onnx.TypeProto()
    dims = facts(value).shape
    sizes = None if dims is None else [dim if isinstance(dim, int) else None for dim in dims]
    return onnx.helper.make_tensor_type_proto(int(dtype(value)), sizes)
