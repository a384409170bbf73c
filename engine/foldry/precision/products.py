"""Products with a stored matrix, in int8. Those that read the same input are one layer."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import operand, optional_operand, param
from foldry.precision import smoothing
from foldry.precision.grids import grid_for, round_weights
from foldry.precision.layer import (
    HALF,
    Layer,
    Seen,
    Successors,
    in_float,
    in_half,
    is_float_weight,
    only_reader,
    stored,
)
from foldry.rewriting.builder import Builder
from foldry.rewriting.match import made_by
from foldry.weights import Array, Spill

_COLUMNS_TO_JUDGE = 256
_OUTLIERS = 16
_HEADROOM = 1.5
"""For a static range, over the largest value that calibration saw."""


class Recipe(NamedTuple):
    smoothing: Literal["none", "all", "outliers apart"]
    by_row: bool = False
    static: bool = False


RECIPES = {
    "int8": Recipe("none"),
    "int8, static": Recipe("none", static=True),
    "int8, smoothed": Recipe("all"),
    "int8, smoothed, by row": Recipe("all", by_row=True),
    "int8, outliers in float": Recipe("outliers apart"),
}


@dataclass(frozen=True)
class Product:
    """`result` is x @ matrix + bias."""

    node: ir.Node
    bias: ir.Value | None
    result: ir.Value

    def matrix(self) -> Array:
        weights, alpha = stored(operand(self.node, 1)), param(self.node, "alpha", 1)
        weights = weights.T if param(self.node, "transB") else weights
        return weights if alpha == 1 else weights * np.float32(alpha)

    def offsets(self) -> Array:
        beta = param(self.node, "beta", 1) if self.result is self.node.outputs[0] else 1
        return np.zeros(1) if self.bias is None else beta * stored(self.bias).ravel()


def product_at(node: ir.Node) -> Product | None:
    if node.domain or node.op_type not in ("MatMul", "Gemm") or param(node, "transA"):
        return None
    if not is_float_weight(weights := operand(node, 1)) or len(weights.const_value.shape) != 2:  # type: ignore[union-attr]
        return None
    result, bias = node.outputs[0], optional_operand(node, 2)
    if bias is None and (add := only_reader(result, "Add")):
        other = operand(add, int(add.inputs[0] is result))
        columns = weights.const_value.shape[not param(node, "transB")]  # type: ignore[union-attr]
        if is_float_weight(other) and stored(other).shape == (columns,):
            return Product(node, other, add.outputs[0])
    fits = bias is None or (is_float_weight(bias) and stored(bias).shape[:-1] in ((), (1,)))
    return Product(node, bias, result) if fits else None


def products_of(x: ir.Value, names: Collection[str]) -> list[Product]:
    readers = (node for node in x.consumers() if node.outputs[0].name in names)
    found = [product for node in readers if (product := product_at(node)) and node.inputs[0] is x]
    return sorted(found, key=lambda product: str(product.node.outputs[0].name))


class Products(Layer):
    rule = "precision.product"

    def __init__(self, node: ir.Node, allowed: Collection[str], spill: Spill) -> None:
        super().__init__(node)
        x = operand(node, 0)
        self._products = products_of(x, allowed)
        self.members = [str(product.node.outputs[0].name) for product in self._products]
        norm = made_by(x, "LayerNormalization")
        width = self._products[0].matrix().shape[0] if norm else 0
        # A norm that only these products read can scale and shift their input at no cost.
        self._has_own_norm = (
            norm is not None
            and norm.outputs[0] is x
            and len(x.consumers()) == len(self._products)
            and not x.is_graph_output()
            and all(
                is_float_weight(v) and stored(v).shape == (width,) for v in norm.inputs[1:] if v
            )
        )
        self._rounded: dict[tuple[int, str], _Weights] = {}
        self._spill = spill

    def watched(self) -> dict[str, int]:
        return {self.input: -1}

    def calibrate(self, seen: Seen) -> dict[str, float]:
        self._seen = seen[self.input]
        some = np.hstack([_telling_columns(product.matrix()) for product in self._products])
        self._ways = {
            "none": smoothing.none(self._seen),
            "all": smoothing.best(self._seen, some, may_shift=self._has_own_norm),
            "outliers apart": smoothing.best(
                self._seen, some, apart=min(_OUTLIERS, len(some) // 8)
            ),
        }
        return {
            variant: smoothing.noise(self._seen, some, self._ways[recipe.smoothing], recipe.by_row)
            * (_HEADROOM**2 if recipe.static else 1)
            for variant, recipe in RECIPES.items()
            if not (self._has_own_norm and variant == "int8")
        }

    def lower(self, node: ir.Node, g: Builder, variant: str) -> Successors:
        x = operand(node, 0)
        products = products_of(x, self.members)
        if variant == HALF:
            return {each.node.outputs[0]: in_half(each.node, g) for each in products}
        recipe = RECIPES[variant]
        apart = self._ways[recipe.smoothing].apart
        outliers = g.op("Gather", x, apart, axis=-1) if len(apart) else None
        x = self._smoothed(x, recipe.smoothing, g)
        if peaks := _peaks(x, g) if recipe.by_row else None:
            x = g.op("Mul", x, g.op("Reciprocal", peaks))
        multiply, successors = self._static(x, g) if recipe.static else _dynamic(x, g), {}
        for number, product in enumerate(products):
            weights = self._weights(number, recipe.smoothing)
            y = multiply(g.stored(weights.integers), weights.steps)
            y = g.op("Add", g.op("Mul", y, peaks) if peaks else y, weights.bias)
            if outliers:
                y = g.op("Add", y, g.op("MatMul", outliers, weights.of_outliers))
            successors[product.result] = y
        return successors

    def _smoothed(self, x: ir.Value, how: str, g: Builder) -> ir.Value:
        way, norm = self._ways[how], x.producer()
        if how == "none":
            return x
        if not (how == "all" and self._has_own_norm and norm):
            return g.op("Mul", x, way.factor)
        beta = 0 if (given := optional_operand(norm, 2)) is None else stored(given)
        gamma, beta = stored(operand(norm, 1)) * way.factor, (beta - way.shift) * way.factor
        return g.like(norm, norm.inputs[0], g.constant(gamma), g.constant(beta))

    def _static(self, x: ir.Value, g: Builder) -> "Multiply":
        low, high = float(self._seen.low.min()), float(self._seen.high.max())
        grid = grid_for(_HEADROOM * low, _HEADROOM * high)
        rounded = g.op("DequantizeLinear", g.op("QuantizeLinear", x, *grid), *grid)
        return lambda integers, steps: g.op(
            "MatMul", rounded, g.op("DequantizeLinear", integers, steps, axis=1)
        )

    def _weights(self, number: int, how: str) -> "_Weights":
        """The bias makes up for the shift, and for what rounding does to the mean input."""
        if (number, how) not in self._rounded:
            product, way, mean = self._products[number], self._ways[how], self._seen.mean
            matrix = product.matrix()
            integers, steps = round_weights(matrix, way.scale)
            exact = (mean * (way.scale > 0)) @ matrix
            rounded = np.einsum("k,kn->n", (mean - way.shift) * way.factor, integers) * steps
            bias = (product.offsets() + exact - rounded).astype(np.float32)
            kept = self._spill.keep(integers)
            self._rounded[number, how] = _Weights(kept, steps, bias, matrix[way.apart])
        return self._rounded[number, how]


def _telling_columns(matrix: Array) -> Array:
    """Evenly spaced ones, and those with the largest weights, which have the largest errors."""
    peaks = np.maximum(matrix.max(axis=0), -matrix.min(axis=0))
    spaced = np.arange(0, len(peaks), 1 + len(peaks) // _COLUMNS_TO_JUDGE)
    return matrix[:, np.union1d(spaced, np.argsort(peaks, kind="stable")[-_OUTLIERS:])]


class _Weights(NamedTuple):
    integers: ir.TensorProtocol
    steps: Array
    bias: Array
    of_outliers: Array


Multiply = Callable[[ir.Value, Array], ir.Value]


def _dynamic(x: ir.Value, g: Builder) -> Multiply:
    rounded, step, zero = g.multi_op("DynamicQuantizeLinear", 3, x)
    return lambda integers, steps: in_float(
        g.op("MatMulInteger", rounded, integers, zero, np.int8(0)), step, steps, g
    )


def _peaks(x: ir.Value, g: Builder) -> ir.Value:
    """Each row's largest magnitude. Unlike Abs, two reductions write no whole tensor."""
    high, low = (g.op(each, x, axes=[-1]) for each in ("ReduceMax", "ReduceMin"))
    return g.op("Max", high, g.op("Neg", low), 1e-30)
