"""Arithmetic on extents, which the graph does on tensors and torch on plain integers."""

import operator
from typing import Any

import numpy as np
import onnx_ir as ir

from foldry.foreign.mlir.writing.emitter import Emitter, type_of
from foldry.graph.facts import NotKnown, is_literal, operand, operands, param, static
from foldry.graph.operators import RESHAPES
from foldry.graph.parameters import cuts
from foldry.weights import Array

_ARITHMETIC = {"Add": "add", "Sub": "sub", "Mul": "mul", "Div": "floordiv"}


def extents(e: Emitter, value: ir.Value) -> list[Any]:
    if (dims := type_of(value).dims) is None:
        raise NotKnown
    return [e.integer("size.int", value, n) if dim is None else dim for n, dim in enumerate(dims)]


def computed_sizes(e: Emitter, node: ir.Node) -> Array | None:
    """None unless the node computes on extents."""
    given, name = operands(node), node.op_type
    if name == "Shape":
        entries = extents(e, given[0])[param(node, "start") : param(node, "end")]
        return np.fromiter(entries, object)
    if not e.sizes.keys() & given or not all(v in e.sizes or is_literal(v) for v in given):
        return None
    if name in _ARITHMETIC:
        a, b = np.broadcast_arrays(*map(e.integers, given))
        results = (_arithmetic(e, _ARITHMETIC[name], *p) for p in zip(a.flat, b.flat, strict=True))
        return np.fromiter(results, object).reshape(a.shape)
    if name == "Concat":
        return np.concatenate([*map(e.integers, given)], param(node, "axis"))
    if operand(node, 0) not in e.sizes or e.sizes.keys() & given[1:]:
        return None
    data = e.sizes[given[0]]
    if name == "Gather":
        indices = e.integers(given[1]).astype(np.int64)
        taken = data.take(indices.ravel(), param(node, "axis"))
        return taken.reshape(type_of(node.outputs[0]).static_dims)
    if name == "Slice":
        for axis, cut in cuts(node).items():
            first, count = map(static, cut.resolve(data.shape[axis]))
            data = data.take(first + cut.step * np.arange(count), axis)
        return data
    return data.reshape(type_of(node.outputs[0]).static_dims) if name in RESHAPES else None


def _arithmetic(e: Emitter, name: str, a: Any, b: Any) -> Any:
    if isinstance(a, int) and isinstance(b, int):
        return getattr(operator, name)(a, b)
    return e.integer(f"{name}.int", a, b)
