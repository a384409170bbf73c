"""Operators that reduce, in simpler reductions."""

from collections.abc import Callable

import onnx_ir as ir

from foldry.graph.facts import dtype, operand, param, product, rank, shape
from foldry.graph.parameters import normalized_axes, reduced_axes
from foldry.rewriting import Builder, require, sizes
from foldry.rules.decompose.precision import cast, widened

_Route = Callable[[ir.Node, Builder], ir.Value]


def around(reduction: str, before: str = "Identity", after: str = "Identity") -> _Route:
    """after(reduction(before(x)))."""

    def route(node: ir.Node, g: Builder) -> ir.Value:
        y = g.op(after, _reduce(g, node, reduction, g.op(before, _floats(g, node))))
        return cast(g, y, dtype(operand(node, 0)))

    return route


def sum_of_squares(node: ir.Node, g: Builder) -> ir.Value:
    x = operand(node, 0)
    return _reduce(g, node, "ReduceSum", g.op("Mul", x, x))


def mean(node: ir.Node, g: Builder) -> ir.Value:
    x = _floats(g, node)
    # The mean of nothing is 0 in ONNX Runtime.
    count = product([shape(x)[axis] for axis in reduced_axes(node)])
    if isinstance(count, int):
        divisor = g.constant(max(count, 1), dtype(x))
    else:
        divisor = g.op("Max", cast(g, g.op("Gather", sizes.vector(g, [count]), 0), dtype(x)), 1)
    y = g.op("Div", _reduce(g, node, "ReduceSum", x), divisor)
    return cast(g, y, dtype(operand(node, 0)))


def global_pool(reduction: str) -> _Route:
    def route(node: ir.Node, g: Builder) -> ir.Value:
        x = operand(node, 0)
        return g.op(reduction, x, axes=list(range(2, rank(x)))) if rank(x) > 2 else x

    return route


def softmax(node: ir.Node, g: Builder) -> ir.Value:
    """Softmax and LogSoftmax, shifted by the maximum so that nothing overflows."""
    x, axes = _floats(g, node), normalized_axes(node)
    shifted = g.op("Sub", x, g.op("ReduceMax", x, axes=axes))
    powers = g.op("Exp", shifted)
    total = g.op("ReduceSum", powers, axes=axes)
    if node.op_type == "Softmax":
        y = g.op("Div", powers, total)
    else:
        y = g.op("Sub", shifted, g.op("Log", total))
    return cast(g, y, dtype(operand(node, 0)))


def _floats(g: Builder, node: ir.Node) -> ir.Value:
    require(dtype(operand(node, 0)).is_floating_point(), "it is decomposed only for floats")
    return widened(g, operand(node, 0))


def _reduce(g: Builder, node: ir.Node, reduction: str, x: ir.Value) -> ir.Value:
    axes = reduced_axes(node)
    return g.op(reduction, x, axes=axes, keepdims=param(node, "keepdims")) if axes else x
