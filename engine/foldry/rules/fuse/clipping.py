"""Max, Min, Relu and Clip with constant bounds, which are all one function."""

import math
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import dtype, facts, fits_within, is_float, number, operand, param, scalar
from foldry.rewriting import Builder, NoMatch, either_order, expect, producer, require_private, rule

CLAMPS = ("Clip", "Max", "Min", "Relu")


class Clamp(NamedTuple):
    """min(max(x, low), high), with low <= high."""

    x: ir.Value
    low: float
    high: float

    def of(self, given: float) -> float:
        return min(max(given, self.low), self.high)


def clamp(node: ir.Node) -> Clamp:
    """One of `CLAMPS`, as part of a pattern."""
    x = operand(node, 0)
    expect(is_float(x) or dtype(x).is_integer())
    lowest, highest = _whole_range(x)
    if node.op_type == "Relu":
        return Clamp(x, 0, highest)
    if node.op_type == "Clip":
        # A bound that is left out is the largest finite number, so it does clip an infinity.
        defaults = zip(("min", "max"), _finite_range(x), strict=True)
        low, high = (np.asarray(param(node, *default)).item() for default in defaults)
    else:
        x, bound = _bounded(node)
        low, high = (bound, highest) if node.op_type == "Max" else (lowest, bound)
    expect(not math.isnan(low) and not math.isnan(high))
    return Clamp(x, min(low, high), high)


def _bounded(node: ir.Node) -> tuple[ir.Value, float]:
    for x, limit in either_order(node):
        if facts(limit).shape == () and (bound := number(limit)) is not None:
            return x, bound
        if (bound := scalar(limit)) is not None and fits_within(limit, x):
            return x, bound
    raise NoMatch


def _finite_range(x: ir.Value) -> tuple[float, float]:
    kind = float if is_float(x) else int
    return kind(dtype(x).min), kind(dtype(x).max)


def _whole_range(x: ir.Value) -> tuple[float, float]:
    return (-math.inf, math.inf) if is_float(x) else _finite_range(x)


@rule("fuse.relu", "Max")
def relu(node: ir.Node, g: Builder) -> ir.Value:
    """max(x, 0) or max(0, x) -> Relu(x)."""
    found = clamp(node)
    expect(found.low == 0 and not _is_size(found.x))
    return g.op("Relu", found.x)


@rule("fuse.clip", CLAMPS)
def clip(node: ir.Node, g: Builder) -> ir.Value:
    """Two of Max, Min, Relu and Clip in a row -> one Clip or Relu."""
    outer = clamp(node)
    first = producer(outer.x, *CLAMPS)
    x, low, high = clamp(first)
    expect(not _is_size(x))
    require_private(first)
    low, high = outer.of(low), outer.of(high)
    if is_float(x) and (low, high) == (0, math.inf):
        return g.op("Relu", x)
    return g.op("Clip", x, min=low, max=high)


def _is_size(x: ir.Value) -> bool:
    """Sizes are followed through Max and Min, and would be lost in another operator."""
    return facts(x).elements is not None
