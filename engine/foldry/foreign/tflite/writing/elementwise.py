"""Operators on single elements, which work in any layout, and reductions."""

import math
from typing import Any

import numpy as np
import onnx_ir as ir

from foldry.foreign.tflite.vocabulary import BROADCASTING, CLAMPS, REDUCTIONS, UNARY, inverted
from foldry.foreign.tflite.writing.draft import writable
from foldry.foreign.tflite.writing.layouts import Layouts, writes
from foldry.graph.facts import axis_of, constant, dtype, is_literal, operand, operands, param, rank
from foldry.graph.parameters import reduced_axes
from foldry.rewriting import made_by

_UNARY, _BROADCASTING, _REDUCTIONS = map(inverted, (UNARY, BROADCASTING, REDUCTIONS))
_WITH_OPTIONS = ("Add", "Div", "Mul", "Sub")
_NOT_FOR_FLOATS_ONLY = (
    "Add And Cast Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mul Neg Not Or Sub Where"
)


def _require_kernel(node: ir.Node) -> None:
    own = dtype(operand(node, 0))
    general = node.op_type in _NOT_FOR_FLOATS_ONLY.split()
    writable(
        own == ir.DataType.FLOAT or general or (node.op_type, own.name) == ("Div", "INT32"),
        f"LiteRT has no {node.op_type} for {own.name.lower()}",
    )


def _each(
    w: Layouts, value: ir.Value, result: ir.Value, kind: str, *others: float, **options: Any
) -> None:
    """Apply an operator to the value's tensor, as that is stored."""
    view, draft = w.view(value), w.draft
    made = draft.tensor(dtype(result), draft.shapes[view.tensor] or ())
    numbers = [draft.constant(np.array(n, dtype(value).numpy())) for n in others]
    draft.add(kind, [view.tensor, *numbers], [made], **options)
    w.views[result] = view._replace(tensor=made)


@writes(*_UNARY, "Cast", "Gelu", "LeakyRelu")
def unary(node: ir.Node, w: Layouts) -> None:
    _require_kernel(node)
    ends = w, operand(node, 0), node.outputs[0]
    if node.op_type == "Gelu":
        _each(*ends, "GELU", options="Gelu", approximate=param(node, "approximate") == "tanh")
    elif node.op_type == "LeakyRelu":
        _each(*ends, "LEAKY_RELU", options="LeakyRelu", alpha=param(node, "alpha"))
    else:
        writable(param(node, "alpha", 1) == 1, "ELU has no alpha")
        _each(*ends, _UNARY.get(node.op_type, "CAST"))


@writes("Reciprocal")
def reciprocal(node: ir.Node, w: Layouts) -> None:
    _require_kernel(node)
    if root := made_by(operand(node, 0), "Sqrt"):
        _each(w, operand(root, 0), node.outputs[0], "RSQRT")
    else:
        _each(w, operand(node, 0), node.outputs[0], "DIV", 1, options="Div")
        w.draft.steps[-1].table.inputs.reverse()


@writes("Clip")
def clip(node: ir.Node, w: Layouts) -> None:
    value, result = operand(node, 0), node.outputs[0]
    low, high = param(node, "min", -math.inf), param(node, "max", math.inf)
    kinds = [kind for kind, bounds in CLAMPS.items() if bounds == (low, high)]
    if kinds and dtype(value) == ir.DataType.FLOAT:
        _each(w, value, result, kinds[0])
        return
    w.views[result] = w.view(value)
    for kind, bound in (("MAXIMUM", low), ("MINIMUM", high)):
        if not math.isinf(bound):
            _each(w, result, result, kind, bound)


@writes(*_BROADCASTING)
def broadcasting(node: ir.Node, w: Layouts) -> None:
    _require_kernel(node)
    given, result = operands(node), node.outputs[0]
    writable(len(given) == 2 + (node.op_type == "Where"), f"{node.op_type} takes two operands")
    kind, options = _BROADCASTING[node.op_type], node.op_type * (node.op_type in _WITH_OPTIONS)
    if kind == "MUL" and given[0] is given[1] and dtype(result) == ir.DataType.FLOAT:
        difference = made_by(given[0], "Sub")
        kind, options = "SQUARED_DIFFERENCE" if difference else "SQUARE", ""
        given = operands(difference) if difference else given[:1]
    order = w.order(given, rank(result))
    has_full_rank = any(not is_literal(v) and rank(v) == len(order) for v in given)

    def tensor(value: ir.Value) -> int:
        if not is_literal(value) or not has_full_rank:
            return w.tensor(value, order if rank(value) == len(order) else None)
        array = constant(value)
        array = array.reshape((1,) * (len(order) - array.ndim) + array.shape).transpose(order)
        while array.shape[:1] == (1,) and (array.ndim > 1 or not rank(value)):
            array = array.reshape(array.shape[1:])
        return w.draft.constant(array)

    w.draft.add(kind, [*map(tensor, given)], [w.result(result, order)], options)


@writes(*_REDUCTIONS)
def reduction(node: ir.Node, w: Layouts) -> None:
    value, axes, keeps = operand(node, 0), reduced_axes(node), bool(param(node, "keepdims"))
    writable(dtype(value) != ir.DataType.BOOL, "LiteRT reduces only numbers this way")
    stored = w.order([value], rank(value))
    inputs = [w.tensor(value, stored), w.draft.integers(sorted(map(stored.index, axes)))]
    left = [axis for axis in stored if keeps or axis not in axes]
    result = w.result(node.outputs[0], [sorted(left).index(axis) for axis in left])
    w.draft.add(_REDUCTIONS[node.op_type], inputs, [result], "Reducer", keepDims=keeps)


@writes("Softmax", "LogSoftmax")
def softmax(node: ir.Node, w: Layouts) -> None:
    _require_kernel(node)
    value = operand(node, 0)
    axis = axis_of(node, rank(value))
    order = [*(other for other in w.order([value], rank(value)) if other != axis), axis]
    ends = [w.tensor(value, order)], [w.result(node.outputs[0], order)]
    if node.op_type == "Softmax":
        w.draft.add("SOFTMAX", *ends, "Softmax", beta=1.0)
    else:
        w.draft.add("LOG_SOFTMAX", *ends)
