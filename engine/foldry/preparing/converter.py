"""Runs ONNX's version converter, past the operators that it cannot take down but need not."""

import onnx
from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto

from foldry.formats.onnx.walk import Body, bodies, subgraphs
from foldry.graph.operators import signature

_HIDDEN = "foldry.unchanged"
"""A domain for nodes that the converter is to leave alone."""
# Later versions of these only added types, optional operands and attributes.
_EXTENDED = frozenset(
    {"BatchNormalization", "Constant", "Dropout", "GatherND", "Hardmax", "Identity", "LpPool",
     "Pow", "Shape", "Split", "Where"}
)  # fmt: skip
_CONTROL = ("If", "Loop", "Scan")
_CONTROL_SETTLED = 11
"""Since this opset, they have only gained types."""
_AXES_AS_INPUTS = 13
"""A node that is valid as it is down to this opset may need the converter below it."""


def convert_proto(proto: ModelProto, current: int, opset: int) -> ModelProto:
    if opset > current:
        return onnx.version_converter.convert_version(proto, opset)
    if opset < _AXES_AS_INPUTS < current:
        proto, current = convert_proto(proto, current, _AXES_AS_INPUTS), _AXES_AS_INPUTS
    # The converter needs the types that hidden nodes would no longer pass on.
    proto = onnx.shape_inference.infer_shapes(proto)
    types = _types(proto.graph)
    for node in proto.graph.node:
        if node.domain:
            continue
        if node.op_type in _EXTENDED:
            _hide_if_valid(node, current, opset)
        elif node.op_type in _CONTROL and opset >= _CONTROL_SETTLED:
            node.domain = _HIDDEN
            for body in (graph for a in node.attribute for graph in subgraphs(a)):
                _convert_body(body, types, proto, current, opset)
    proto.opset_import.add(domain=_HIDDEN, version=1)
    proto = onnx.version_converter.convert_version(proto, opset)
    for node in proto.graph.node:
        if node.domain == _HIDDEN:
            node.ClearField("domain")
    proto.opset_import.remove(onnx.helper.make_opsetid(_HIDDEN, 1))
    onnx.shape_inference.infer_shapes(proto, check_type=True, strict_mode=True)
    return proto


def _types(graph: GraphProto) -> dict[str, ValueInfoProto]:
    stored = (
        onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        for tensor in graph.initializer
    )
    return {v.name: v for v in (*stored, *graph.value_info, *graph.output, *graph.input)}


def _convert_body(
    body: GraphProto, outer: dict[str, ValueInfoProto], owner: ModelProto, current: int, opset: int
) -> None:
    """Convert it as a model of its own, with the outer values that it reads as further inputs."""
    alone = ModelProto(ir_version=owner.ir_version, opset_import=owner.opset_import, graph=body)
    nodes = [node for graph, _ in bodies(alone) for node in graph.node]
    own = {name for graph, _ in bodies(alone) for name in _given(graph)}
    own.update(name for node in nodes for name in node.output)
    captured = {name: None for node in nodes for name in node.input if name and name not in own}
    alone.graph.input.extend(outer.get(name, ValueInfoProto(name=name)) for name in captured)
    inputs = len(body.input)
    body.CopyFrom(convert_proto(alone, current, opset).graph)
    del body.input[inputs:]


def _given(graph: Body) -> list[str]:
    assert isinstance(graph, GraphProto), "functions are inlined before conversion"
    return [value.name for value in graph.input] + [tensor.name for tensor in graph.initializer]


def _hide_if_valid(node: NodeProto, current: int, opset: int) -> None:
    newer, older = signature(node.op_type, current), signature(node.op_type, opset)
    if newer is None or older is None or len(node.input) > older.schema.max_input:
        return
    added = [attribute for attribute in node.attribute if attribute.name not in older.attributes]
    if all(onnx.helper.get_attribute_value(a) == newer.defaults.get(a.name) for a in added):
        for attribute in added:
            node.attribute.remove(attribute)
        node.domain = _HIDDEN
