"""GELU, spelled out with Erf or with Tanh."""

import math
from itertools import permutations, zip_longest

import onnx_ir as ir

from foldry.graph.facts import number, operand, operands
from foldry.rewriting import (
    Builder,
    NoMatch,
    Phase,
    expect,
    first_match,
    producer,
    require_replaceable,
    rule,
)
from foldry.rules.fuse.formulas import (
    DEEPEST,
    Factor,
    Product,
    is_rounded,
    polynomial,
    whole_product,
)
from foldry.rules.fuse.runtime_ops import expect_runtime_target

_SLOPE = math.sqrt(2 / math.pi)
_ARGUMENTS = {"Erf": (0, math.sqrt(0.5)), "Tanh": (0, _SLOPE, 0, 0.044715 * _SLOPE)}
"""The coefficients of p in x * (1 + f(p(x))) / 2."""
_DIGITS = 6


@rule("fuse.gelu", ("Mul", "Div"))
def gelu(node: ir.Node, g: Builder) -> ir.Value:
    """x * (1 + erf(x / √2)) / 2, or its approximation with tanh -> Gelu(x)."""
    x, curve, rest = _match(node)
    return rest.times(g, g.op("Gelu", x, approximate="tanh" if curve == "Tanh" else None))


@rule("fuse.runtime-gelu", ("Mul", "Div"), phase=Phase.LOWER)
def runtime_gelu(node: ir.Node, g: Builder) -> ir.Value:
    """Spelled-out GELU -> ONNX Runtime's Gelu or FastGelu, where the opset has no Gelu."""
    expect_runtime_target(node, g)
    x, curve, rest = _match(node)
    return rest.times(g, g.op(f"com.microsoft.{'FastGelu' if curve == 'Tanh' else 'Gelu'}", x))


def _match(node: ir.Node) -> tuple[ir.Value, str, Product]:
    whole = whole_product(node)
    x, gate, curve, height = first_match(_gated, permutations(whole.with_power(1), 2))
    rest = whole.without(Factor(x, 1), Factor(gate, 1), scale=2 * height)
    require_replaceable(node, [x, *rest.values])
    return x, curve, rest


def _gated(x: ir.Value, gate: ir.Value) -> tuple[ir.Value, ir.Value, str, float]:
    """The operands, and the f and the h of a gate h * (1 + f(p(x)))."""
    curve = _curve_under(gate)
    line = polynomial(gate, curve.outputs[0]).coef
    expect(len(line) == 2 and line[0] and abs(line[0]) == abs(line[1]))
    # Both curves are odd, so 1 - f(-p) is the same gate.
    argument = polynomial(operand(curve, 0), x).coef * (line[1] / line[0])
    pairs = zip_longest(argument, _ARGUMENTS[curve.op_type], fillvalue=0)
    expect(all(is_rounded(found, exact, x, _DIGITS) for found, exact in pairs))
    return x, gate, curve.op_type, float(line[0])


def _curve_under(gate: ir.Value) -> ir.Node:
    node = producer(gate, "Add", "Sub")
    for _ in range(DEEPEST):
        varying = [value for value in operands(node) if number(value) is None]
        expect(len(varying) == 1)
        node = producer(varying[0], "Add", "Sub", "Mul", "Div", "Neg", *_ARGUMENTS)
        if node.op_type in _ARGUMENTS:
            return node
    raise NoMatch
