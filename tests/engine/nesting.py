"""Moves a model's whole graph into a body or a function, where rules must work just the same."""

import onnx
from onnx import TensorProto, helper


def _scalar(name, dtype):
    return helper.make_tensor_value_info(name, dtype, [])


def _constant(name, dtype, dims, data):
    return helper.make_node("Constant", [], [name], value=helper.make_tensor("", dtype, dims, data))


def _body(model, inputs=(), nodes=(), outputs=()):
    graph = model.graph
    ends = inputs, [*outputs, *graph.output]
    return helper.make_graph([*nodes, *graph.node], "body", *ends, graph.initializer)


def _results(model):
    return [f"nested_{value.name}" for value in model.graph.output]


def _around(model, nodes, stacked=False):
    """The model with these nodes in place of its own."""
    outer = onnx.ModelProto()
    outer.CopyFrom(model)
    del outer.graph.node[:], outer.graph.initializer[:]
    outer.graph.node.extend(nodes)
    for value, name in zip(outer.graph.output, _results(model), strict=True):
        value.name = name
        if stacked:
            value.type.tensor_type.shape.dim.insert(0, onnx.TensorShapeProto.Dimension())
    return outer


def in_branches(model):
    """Both branches use the same names, as exporters' do. The first input's sum chooses."""
    branches = {"then_branch": _body(model), "else_branch": _body(model)}
    nodes = [
        helper.make_node("Cast", [model.graph.input[0].name], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("ReduceSum", ["floats"], ["total"], keepdims=0),
        _constant("threshold", TensorProto.FLOAT, [], [0]),
        helper.make_node("Less", ["total", "threshold"], ["choice"]),
        helper.make_node("If", ["choice"], _results(model), **branches),
    ]
    return _around(model, nodes)


def in_loop(model):
    inputs = [_scalar("trip", TensorProto.INT64), _scalar("going", TensorProto.BOOL)]
    goes_on = helper.make_node("Identity", ["going"], ["goes_on"])
    body = _body(model, inputs, [goes_on], [_scalar("goes_on", TensorProto.BOOL)])
    nodes = [
        _constant("trips", TensorProto.INT64, [], [2]),
        _constant("starts", TensorProto.BOOL, [], [True]),
        helper.make_node("Loop", ["trips", "starts"], _results(model), body=body),
    ]
    return _around(model, nodes, stacked=True)


def in_scan(model):
    body = _body(model, [_scalar("item", TensorProto.FLOAT)])
    scan = helper.make_node("Scan", ["items"], _results(model), body=body, num_scan_inputs=1)
    return _around(model, [_constant("items", TensorProto.FLOAT, [2], [1, 2]), scan], stacked=True)


def in_function(model):
    graph = model.graph
    inputs, outputs = ([value.name for value in side] for side in (graph.input, graph.output))
    stored = [helper.make_node("Constant", [], [t.name], value=t) for t in graph.initializer]
    outer = _around(model, [helper.make_node("Whole", inputs, _results(model), domain="local")])
    nodes = [*stored, *graph.node]
    function = helper.make_function("local", "Whole", inputs, outputs, nodes, model.opset_import)
    outer.functions.append(function)
    outer.opset_import.append(helper.make_opsetid("local", 1))
    return outer


NESTINGS = [in_branches, in_loop, in_scan, in_function]
