"""Softmax and LogSoftmax, spelled out."""

from itertools import product

import onnx_ir as ir

from foldry.graph.facts import is_float, operand, rank
from foldry.rewriting import (
    Builder,
    NearMiss,
    NoMatch,
    expect,
    first_match,
    made_by,
    producer,
    require,
    require_replaceable,
    rule,
)
from foldry.rules.fuse.formulas import Factor, are_trailing, reduction, terms, whole_product

_LOGARITHMS = ("Log", "ReduceLogSum", "ReduceLogSumExp")


@rule("fuse.softmax", ("Mul", "Div"))
def softmax(node: ir.Node, g: Builder) -> ir.Value:
    """exp(x - max(x)) over its sum -> Softmax(x)."""
    whole = whole_product(node)
    powers = [value for value in whole.with_power(1) if made_by(value, "Exp")]
    power, divisor, axes = first_match(_share, product(powers, whole.with_power(-1)))
    x, _ = _below_maximum(operand(producer(power, "Exp"), 0), axes)
    rest = whole.without(Factor(power, 1), Factor(divisor, -1))
    require_replaceable(node, [x, *rest.values])
    return rest.times(g, _build(g, "Softmax", x, axes))


def _share(part: ir.Value, divisor: ir.Value) -> tuple[ir.Value, ir.Value, list[int]]:
    """The operands and the axes of part / sum(part)."""
    total = reduction(divisor, "ReduceSum")
    expect(total.source is part)
    return part, divisor, total.axes


@rule("fuse.log-softmax", "Sub")
def log_softmax(node: ir.Node, g: Builder) -> ir.Value:
    """x - max(x) - log(sum(exp(x - max(x)))) -> LogSoftmax(x)."""
    subtracted = [term for _, term in terms(operand(node, 1))]
    logarithms = [term for term in subtracted if made_by(term, *_LOGARITHMS)]
    expect(len(logarithms) == 1 and is_float(node.outputs[0]))
    shifted, axes = _log_sum_exp(logarithms[0])
    expect(operand(node, 0) is shifted or len(subtracted) == 2)
    x, maximum = _below_maximum(shifted, axes)
    found = {(1, operand(node, 0))} | {(-sign, term) for sign, term in terms(operand(node, 1))}
    wanted = {(1, shifted)} if len(subtracted) == 1 else {(1, x), (-1, maximum)}
    expect(found == wanted | {(-1, logarithms[0])})
    require_replaceable(node, [x])
    return _build(g, "LogSoftmax", x, axes)


def _log_sum_exp(value: ir.Value) -> tuple[ir.Value, list[int]]:
    if (log := made_by(value, "Log")) is not None:
        total = reduction(operand(log, 0), "ReduceSum")
    else:
        total = reduction(value, *_LOGARITHMS)
    if total.kind == "ReduceLogSumExp":
        return total.source, total.axes
    return operand(producer(total.source, "Exp"), 0), total.axes


def _below_maximum(shifted: ir.Value, axes: list[int]) -> tuple[ir.Value, ir.Value]:
    """The x and the max(x) of x - max(x)."""
    try:
        difference = producer(shifted, "Sub")
        x, maximum = operand(difference, 0), operand(difference, 1)
        expect(reduction(maximum, "ReduceMax")[1:] == (x, axes))
    except NoMatch:
        raise NearMiss(
            "the maximum along the same axes is not subtracted first, "
            "so this overflows where the operator would not"
        ) from None
    return x, maximum


def _build(g: Builder, op_type: str, x: ir.Value, axes: list[int]) -> ir.Value:
    require(are_trailing(axes), f"{op_type} is slower than its parts, except on the last axis")
    require(g.opset < 13 or len(axes) == 1, f"from opset 13, {op_type} works along one axis")
    return g.op(op_type, x, axis=axes[0] + rank(x))
