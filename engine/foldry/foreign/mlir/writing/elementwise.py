"""Operators that treat each element by itself, and reductions."""

import math
from typing import Any

import numpy as np
import onnx_ir as ir

from foldry.foreign.mlir.document import Value
from foldry.foreign.mlir.reading.elementwise import BINARY, COMPARISONS, ROUNDING, UNARY
from foldry.foreign.mlir.reading.reductions import SOFTMAXES
from foldry.foreign.mlir.tensors import TORCH_CODES
from foldry.foreign.mlir.writing.emitter import Emitter, writes
from foldry.graph.facts import (
    constant,
    dtype,
    operand,
    operands,
    optional_operand,
    param,
    rank,
    scalar,
)
from foldry.graph.parameters import reduced_axes

_PLAIN = {
    **{onnx: aten for aten, onnx in (UNARY | ROUNDING | BINARY | {"isnan": "IsNaN"}).items()},
    **{onnx: f"{aten}.Tensor" for aten, onnx in (COMPARISONS | {"mul": "Mul"}).items()},
    "Where": "where.self",
}
_SOFTMAXES = {onnx: f"{aten}.int" for aten, onnx in SOFTMAXES.items()}
_REDUCTIONS: dict[str, tuple[Any, ...]] = {
    "ReduceMean": ("mean.dim", None),
    "ReduceSum": ("sum.dim_IntList", None),
    "ReduceMax": ("amax",),
    "ReduceMin": ("amin",),
}


@writes(" ".join(_PLAIN), only=lambda n: n.op_type not in ("Max", "Min") or len(n.inputs) == 2)
def plain(e: Emitter, node: ir.Node) -> Value:
    return e.op(_PLAIN[node.op_type], node.outputs[0], *node.inputs)


writes("Identity")(lambda e, node: e.operand(node.inputs[0]))
writes("Add Sub")(lambda e, n: e.same(f"{n.op_type.lower()}.Tensor", n, n.inputs[1], 1))
writes("Gelu")(lambda e, node: e.same("gelu", node, param(node, "approximate")))
writes("LeakyRelu")(lambda e, node: e.same("leaky_relu", node, param(node, "alpha")))
writes("Elu")(lambda e, node: e.same("elu", node, param(node, "alpha"), 1, 1))
writes("Softmax LogSoftmax")(lambda e, n: e.same(_SOFTMAXES[n.op_type], n, param(n, "axis"), None))
writes("Cast", only=lambda node: param(node, "to") in TORCH_CODES)(
    lambda e, node: e.same("to.dtype", node, TORCH_CODES[param(node, "to")], False, False, None)
)
writes("CumSum", only=lambda node: not (param(node, "reverse") or param(node, "exclusive")))(
    lambda e, n: e.same("cumsum", n, param(n, "axis"), TORCH_CODES[dtype(n.outputs[0])])
)


@writes("Div")
def quotient(e: Emitter, node: ir.Node) -> Value:
    if dtype(node.outputs[0]).is_floating_point():
        return e.same("div.Tensor", node, node.inputs[1])
    return e.same("div.Tensor_mode", node, node.inputs[1], "trunc")


@writes("Pow", only=lambda node: dtype(node.outputs[0]).is_floating_point())
def power(e: Emitter, node: ir.Node) -> Value:
    exponent = operand(node, 1)
    if scalar(exponent) is not None and rank(exponent) == 0:
        return e.same("pow.Tensor_Scalar", node, float(scalar(exponent)))
    return e.same("pow.Tensor_Tensor", node, exponent)


@writes("Clip", only=lambda node: all(constant(v).size for v in operands(node)[1:]))
def clip(e: Emitter, node: ir.Node) -> Value:
    bounds = [scalar(optional_operand(node, position)) for position in (1, 2)]
    return e.same("clamp", node, *bounds) if bounds != [None, None] else e.operand(node.inputs[0])


@writes("HardSigmoid")
def hard_sigmoid(e: Emitter, node: ir.Node) -> Value:
    alpha, beta, result = param(node, "alpha"), param(node, "beta"), node.outputs[0]
    if math.isclose(alpha, 1 / 6, rel_tol=np.finfo(np.float32).eps.item()) and beta == 0.5:
        return e.same("hardsigmoid", node)
    line = e.op("add.Scalar", result, e.same("mul.Scalar", node, alpha), beta, 1)
    return e.op("clamp", result, line, 0, 1)


@writes("Dropout", only=lambda node: len(node.outputs) == 1)
def dropout(e: Emitter, node: ir.Node) -> Value:
    training = bool(param(node, "training_mode"))
    return e.same("dropout", node, param(node, "ratio", 0.5), training)


@writes(" ".join(_REDUCTIONS), only=reduced_axes)
def reduced(e: Emitter, node: ir.Node) -> Value:
    name, *rest = _REDUCTIONS[node.op_type]
    if node.op_type == "ReduceSum":  # PyTorch would widen integers.
        element = dtype(node.outputs[0])
        rest = [None if element.is_floating_point() else TORCH_CODES[element]]
    return e.same(name, node, reduced_axes(node), bool(param(node, "keepdims")), *rest)


@writes("ArgMax ArgMin", only=lambda node: not param(node, "select_last_index"))
def extreme(e: Emitter, node: ir.Node) -> Value:
    return e.same(node.op_type.lower(), node, param(node, "axis"), bool(param(node, "keepdims")))
