"""Operators in terms of others, where the standard has no definition or a roundabout one.

Each operator's routes are in order of preference. They may go in circles: the search does not.
"""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import dtype, operand, operands, optional_operand, param, scalar, shape
from foldry.graph.operators import RESHAPES
from foldry.rewriting import Builder, NoMatch, expect, require
from foldry.rules.decompose import layout, norms, reductions
from foldry.rules.decompose.precision import cast

Route = Callable[[ir.Node, Builder], ir.Value | Sequence[ir.Value | None]]


def _exact(formula: Callable[..., ir.Value], *attributes: str) -> Route:
    """A formula of the builder's `op`, the operands, and then the attributes named."""
    return lambda node, g: formula(g.op, *operands(node), *(param(node, a) for a in attributes))


def _real(formula: Callable[..., ir.Value], *attributes: str) -> Route:
    """A formula that holds for floats only."""

    def route(node: ir.Node, g: Builder) -> ir.Value | Sequence[ir.Value | None]:
        require(dtype(operand(node, 0)).is_floating_point(), "it is decomposed only for floats")
        return _exact(formula, *attributes)(node, g)

    return route


def _chain(op_type: str) -> Route:
    return lambda node, g: reduce(lambda a, b: g.op(op_type, a, b), operands(node))


def _constant(node: ir.Node, g: Builder) -> ir.Value:
    if (tensor := ir.convenience.get_const_tensor(node.outputs[0])) is None:
        raise NoMatch
    return g.constant(tensor.numpy(), tensor.dtype)


def _cast(node: ir.Node, g: Builder) -> ir.Value:
    x = operand(node, 0)
    to = dtype(operand(node, 1)) if node.op_type == "CastLike" else ir.DataType(param(node, "to"))
    expect(dtype(x) == to or (node.op_type == "CastLike" and to.bitwidth > 8))
    return cast(g, x, to)


def _gemm(node: ir.Node, g: Builder) -> ir.Value:
    def scaled(value: ir.Value, name: str) -> ir.Value:
        factor = param(node, name)
        require(dtype(value).is_floating_point() or factor == int(factor), f"{name} is a fraction")
        return value if factor == 1 else g.op("Mul", value, factor)

    a, b = (
        g.op("Transpose", operand(node, i), perm=[1, 0]) if param(node, flag) else operand(node, i)
        for i, flag in enumerate(("transA", "transB"))
    )
    y, c = scaled(g.op("MatMul", a, b), "alpha"), optional_operand(node, 2)
    return y if c is None or not param(node, "beta") else g.op("Add", y, scaled(c, "beta"))


def _clip(node: ir.Node, g: Builder) -> ir.Value:
    x = operand(node, 0)
    for position, name, op_type in ((1, "min", "Max"), (2, "max", "Min")):
        bound = optional_operand(node, position) or param(node, name)
        if bound is None and dtype(x).is_floating_point():  # Infinities are clipped even so.
            bound = getattr(dtype(x), name)
        x = x if bound is None else g.op(op_type, x, bound)
    return x


def _power(node: ir.Node, g: Builder) -> ir.Value:
    x, exponent = operands(node)
    times = scalar(exponent)
    require(
        times in (1, 2, 3, 4) and shape(node.outputs[0]) == shape(x),
        "its exponent is not a small whole constant",
    )
    return reduce(lambda a, b: g.op("Mul", a, b), [x] * int(times))


def _extremum(comparison: str) -> Route:
    """The first operand where it wins or is NaN; where the second is NaN, the comparison fails."""

    def route(node: ir.Node, g: Builder) -> ir.Value:
        def pick(a: ir.Value, b: ir.Value) -> ir.Value:
            winner = g.op("Where", g.op(comparison, a, b), a, b)
            if not dtype(a).is_floating_point():
                return winner
            return g.op("Where", g.op("Equal", a, a), winner, a)

        return reduce(pick, operands(node))

    return route


def _relu_by_clip(node: ir.Node, g: Builder) -> ir.Value:
    x = operand(node, 0)
    return g.op("Clip", x, min=0, max=np.inf if dtype(x).is_floating_point() else None)


def _leaky(op: Callable[..., ir.Value], x: ir.Value, slope: ir.Value | float) -> ir.Value:
    return op("Where", op("Less", x, 0), op("Mul", x, slope), x)


IDENTITIES: dict[str, list[Route]] = {
    "Constant": [_constant],
    "Identity": [_exact(lambda op, x: x)],
    "Cast": [_cast],
    "CastLike": [_cast],
    "Add": [_exact(lambda op, a, b: op("Sub", a, op("Neg", b)))],
    "Sub": [_exact(lambda op, a, b: op("Add", a, op("Neg", b)))],
    "Neg": [_exact(lambda op, x: op("Mul", x, -1)), _exact(lambda op, x: op("Sub", -0.0, x))],
    "Div": [_real(lambda op, a, b: op("Mul", a, op("Reciprocal", b)))],
    "Reciprocal": [_real(lambda op, x: op("Div", 1, x)), _real(lambda op, x: op("Pow", x, -1))],
    # Pow(-inf, 0.5) is inf, not NaN, unlike the power of any other negative number.
    "Sqrt": [_real(lambda op, x: op("Pow", op("Max", x, -1), 0.5))],
    "Pow": [_power],
    "Abs": [_real(lambda op, x: op("Add", op("Max", x, op("Neg", x)), 0))],
    "Ceil": [_real(lambda op, x: op("Neg", op("Floor", op("Neg", x))))],
    "Floor": [_real(lambda op, x: op("Neg", op("Ceil", op("Neg", x))))],
    "Sum": [_chain("Add")],
    "Mean": [_real(lambda op, *terms: op("Div", op("Sum", *terms), len(terms)))],
    "Max": [_extremum("Greater")],
    "Min": [
        _real(lambda op, *terms: op("Neg", op("Max", *(op("Neg", x) for x in terms)))),
        _extremum("Less"),
    ],
    "Less": [_exact(lambda op, a, b: op("Greater", b, a))],
    "Greater": [_exact(lambda op, a, b: op("Less", b, a))],
    "IsNaN": [_real(lambda op, x: op("Not", op("Equal", x, x)))],
    "And": [_exact(lambda op, a, b: op("Not", op("Or", op("Not", a), op("Not", b))))],
    "Or": [_exact(lambda op, a, b: op("Not", op("And", op("Not", a), op("Not", b))))],
    "Xor": [_exact(lambda op, a, b: op("Not", op("Equal", a, b)))],
    "Clip": [_clip],
    "Relu": [
        _exact(lambda op, x: op("Max", x, 0)),
        _relu_by_clip,
        _exact(lambda op, x: op("Where", op("Less", x, 0), 0, x)),
    ],
    "LeakyRelu": [_real(_leaky, "alpha")],
    "PRelu": [_exact(_leaky)],
    "Sigmoid": [_real(lambda op, x: op("Reciprocal", op("Add", op("Exp", op("Neg", x)), 1)))],
    "Tanh": [_real(lambda op, x: op("Sub", op("Mul", op("Sigmoid", op("Add", x, x)), 2), 1))],
    "Softplus": [
        _real(
            lambda op, x: op(
                "Add", op("Relu", x), op("Log", op("Add", op("Exp", op("Neg", op("Abs", x))), 1))
            )
        )
    ],
    "Gemm": [_gemm],
    "BatchNormalization": [norms.batch_norm],
    "InstanceNormalization": [norms.instance_norm],
    "LayerNormalization": [norms.layer_norm],
    "RMSNormalization": [norms.rms_norm],
    "Softmax": [reductions.softmax],
    "LogSoftmax": [reductions.softmax],
    "GlobalAveragePool": [reductions.global_pool("ReduceMean")],
    "GlobalMaxPool": [reductions.global_pool("ReduceMax")],
    "ReduceMean": [reductions.mean],
    "ReduceMin": [reductions.around("ReduceMax", before="Neg", after="Neg")],
    "ReduceL1": [reductions.around("ReduceSum", before="Abs")],
    "ReduceL2": [reductions.around("ReduceSumSquare", after="Sqrt")],
    "ReduceLogSum": [reductions.around("ReduceSum", after="Log")],
    "ReduceSumSquare": [reductions.sum_of_squares],
    "Split": [layout.slices],
    **{name: [layout.reshape] for name in RESHAPES - {"Reshape"}},
}
