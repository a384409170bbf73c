"""Reads arithmetic as algebra, so that patterns need not list its spellings."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import onnx_ir as ir
from numpy.polynomial import Polynomial

from foldry.graph.facts import dtype, is_float, number, operand, param, rank, shape
from foldry.graph.operators import RESHAPES
from foldry.graph.parameters import reduced_axes
from foldry.graph.usage import is_read_once, uses
from foldry.rewriting import Builder, NoMatch, expect, made_by, producer

DEEPEST = 8
"""No formula here nests deeper, and a longer chain must not be walked from each of its nodes."""
_WHOLE_POWERS = (1, 2, 3)
_SINGLE_POWERS = (-1, -0.5, 0.5)


class Factor(NamedTuple):
    value: ir.Value
    power: float
    """1, 1/2, or the negative of either."""


@dataclass
class Product:
    """A number times factors. Equal factors are repeated, and nothing is cancelled."""

    coefficient: float = 1.0
    factors: list[Factor] = field(default_factory=list)

    def with_power(self, power: float) -> list[ir.Value]:
        return [factor.value for factor in self.factors if factor.power == power]

    def without(self, *taken: Factor, scale: float = 1.0) -> "Product":
        rest = list(self.factors)
        for factor in taken:
            expect(factor in rest)
            rest.remove(factor)
        return Product(self.coefficient * scale, rest)

    @property
    def values(self) -> list[ir.Value]:
        return [factor.value for factor in self.factors]

    def times(self, g: Builder, value: ir.Value) -> ir.Value:
        """Build the value times this product."""
        for other, power in self.factors:
            base = other if abs(power) == 1 else g.op("Sqrt", other)
            value = g.op("Mul" if power > 0 else "Div", value, base)
        if is_rounded(self.coefficient, 1, value):
            return value
        expect(abs(self.coefficient) <= np.finfo(dtype(value).numpy()).max)
        return g.op("Mul", value, self.coefficient)


def is_rounded(found: float, exact: float, like: ir.Value, digits: int = 7) -> bool:
    """Whether a number is `exact`, written to so many digits and stored in the type of `like`."""
    stored = 2 * float(np.finfo(dtype(like).numpy()).eps)
    written = 0 if dtype(like) == ir.DataType.DOUBLE else 3 * 10.0**-digits
    return math.isclose(found, exact, rel_tol=max(stored, written))


def product(value: ir.Value) -> Product:
    """The value as a product. Parts of it that something else reads stay whole."""
    found = Product()
    _collect(found, value, 1, 0)
    return found


def _collect(found: Product, value: ir.Value, sign: int, depth: int) -> None:
    if (known := number(value)) and math.isfinite(known):
        found.coefficient *= known**sign
        return
    node = _opened(value, depth, "Mul", "Div", "Neg", "Reciprocal", "Sqrt", "Pow")
    if node is None:
        found.factors.append(Factor(value, sign))
    elif node.op_type in ("Sqrt", "Pow"):
        found.factors += [Factor(base, sign * power) for base, power in _powers(node)]
    else:
        found.coefficient *= -1 if node.op_type == "Neg" else 1
        signs = {"Mul": (1, 1), "Div": (1, -1), "Neg": (1,), "Reciprocal": (-1,)}[node.op_type]
        for position, own in enumerate(signs):
            _collect(found, operand(node, position), sign * own, depth + 1)


def _powers(node: ir.Node) -> list[Factor]:
    exponent = 0.5 if node.op_type == "Sqrt" else number(operand(node, 1))
    if exponent is not None and exponent in _WHOLE_POWERS:
        return [Factor(operand(node, 0), 1)] * int(exponent)
    if exponent is not None and exponent in _SINGLE_POWERS:
        return [Factor(operand(node, 0), exponent)]
    return [Factor(node.outputs[0], 1)]


def whole_product(node: ir.Node) -> Product:
    """The product that ends in this Mul or Div. One that goes on is matched where it ends."""
    result = node.outputs[0]
    if is_read_once(result):
        [(reader, position)] = uses(result)
        onward = reader.op_type == "Mul" or (reader.op_type == "Div" and position == 0)
        expect(not onward or reader.domain or reader.graph is not node.graph)
    expect(is_float(result))
    return product(result)


class Term(NamedTuple):
    sign: int
    value: ir.Value


def terms(value: ir.Value, sign: int = 1, depth: int = 0) -> list[Term]:
    """The value as a sum. Parts of it that something else reads stay whole."""
    if (node := _opened(value, depth, "Add", "Sub")) is None:
        return [Term(sign, value)]
    right = terms(operand(node, 1), sign if node.op_type == "Add" else -sign, depth + 1)
    return terms(operand(node, 0), sign, depth + 1) + right


def _opened(value: ir.Value, depth: int, *op_types: str) -> ir.Node | None:
    opens = depth == 0 or (depth < DEEPEST and is_read_once(value))
    return made_by(value, *op_types) if opens else None


def polynomial(value: ir.Value, variable: ir.Value, depth: int = 0) -> Polynomial:
    """The value as a polynomial in the variable, as part of a pattern."""
    if value is variable:
        return Polynomial([0, 1])
    if (known := number(value)) is not None:
        expect(math.isfinite(known))
        return Polynomial([known])
    expect(depth < DEEPEST)
    node = producer(value, "Add", "Sub", "Mul", "Div", "Neg", "Pow")
    left = polynomial(operand(node, 0), variable, depth + 1)
    if node.op_type == "Neg":
        return -left
    if node.op_type in ("Div", "Pow"):
        if not (known := number(operand(node, 1))):
            raise NoMatch
        expect(node.op_type == "Div" or known in _WHOLE_POWERS)
        return left / known if node.op_type == "Div" else left ** int(known)
    right = polynomial(operand(node, 1), variable, depth + 1)
    if node.op_type == "Mul":
        return left * right
    return left + right if node.op_type == "Add" else left - right


class Reduction(NamedTuple):
    kind: str
    source: ir.Value
    axes: list[int]
    """Counted from the back, as broadcasting aligns them."""


def reduction(value: ir.Value, *op_types: str) -> Reduction:
    """A reduction whose axes are kept, or put back, so that it broadcasts against its source."""
    restore = made_by(value, *RESHAPES)
    node = producer(value if restore is None else operand(restore, 0), *op_types)
    source, axes = operand(node, 0), reduced_axes(node)
    if restore is not None or not param(node, "keepdims"):
        kept = tuple(1 if axis in axes else dim for axis, dim in enumerate(shape(source)))
        expect((1,) * (len(kept) - rank(value)) + shape(value) == kept)
    expect(axes)
    return Reduction(node.op_type, source, [axis - rank(source) for axis in axes])


def are_trailing(axes: list[int]) -> bool:
    return axes == list(range(-len(axes), 0))
