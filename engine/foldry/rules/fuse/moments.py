"""Means, mean squares and variances, in their various spellings."""

from contextlib import suppress
from typing import NamedTuple

import onnx_ir as ir

from foldry.graph.facts import number, operand, rank, shape, static
from foldry.graph.facts import product as size
from foldry.rewriting import NoMatch, expect, made_by, producer
from foldry.rules.fuse.clipping import clamp
from foldry.rules.fuse.formulas import Factor, Reduction, is_rounded, product, reduction


class Spread(NamedTuple):
    """The mean square of x about its mean, or about zero, plus epsilon."""

    x: ir.Value
    axes: list[int]
    epsilon: float


def mean(value: ir.Value, *other_sums: str) -> Reduction:
    """An average, or a sum that is divided by the number of its terms."""
    scaled = product(value)
    expect([factor.power for factor in scaled.factors] == [1])
    if (pool := made_by(scaled.values[0], "GlobalAveragePool")) is not None:
        x = operand(pool, 0)
        found = Reduction("ReduceMean", x, list(range(2 - rank(x), 0)))
    else:
        found = reduction(scaled.values[0], "ReduceMean", "ReduceSum", *other_sums)
    averaged = [] if found.kind == "ReduceMean" else [shape(found.source)[a] for a in found.axes]
    expect(is_rounded(scaled.coefficient * static(size(averaged)), 1, value))
    return found


def centered(value: ir.Value) -> tuple[ir.Value, list[int]]:
    """The x and the axes of x - mean(x)."""
    difference = producer(value, "Sub")
    average = mean(operand(difference, 1))
    expect(average.source is operand(difference, 0))
    return average.source, average.axes


def mean_square(value: ir.Value) -> Spread:
    """mean(x²) + epsilon."""
    inner, epsilon = _without_epsilon(value)
    average = mean(inner, "ReduceSumSquare")
    x = average.source if average.kind == "ReduceSumSquare" else _squared(average.source)
    return Spread(x, average.axes, epsilon)


def variance(value: ir.Value) -> Spread:
    """mean((x - mean(x))²) + epsilon, or mean(x²) - mean(x)² + epsilon."""
    inner, epsilon = _without_epsilon(value)
    # Rounding can take the second form below zero, so some frameworks clamp it.
    if (floor := made_by(inner, "Relu", "Max")) is not None:
        limits = clamp(floor)
        expect(limits.low == 0)
        inner = limits.x
    squares = mean_square(inner if (sub := made_by(inner, "Sub")) is None else operand(sub, 0))
    if sub is None:
        x, axes = centered(squares.x)
    else:
        _, x, axes = mean(_squared(operand(sub, 1)))
        expect(x is squares.x)
        x = _uncentered(x, axes)
    expect(axes == squares.axes and not squares.epsilon)
    return Spread(x, axes, epsilon)


def _uncentered(value: ir.Value, axes: list[int]) -> ir.Value:
    """Keras takes the mean off first, for precision. That leaves the variance as it is."""
    with suppress(NoMatch):
        x, own = centered(value)
        return x if own == axes else value
    return value


def _without_epsilon(value: ir.Value) -> tuple[ir.Value, float]:
    if (add := made_by(value, "Add")) is not None:
        for position in (0, 1):
            if (epsilon := number(operand(add, position))) is not None:
                expect(epsilon >= 0)
                return operand(add, 1 - position), epsilon
    return value, 0.0


def _squared(value: ir.Value) -> ir.Value:
    square = product(value)
    expect(square.factors and square.coefficient == 1)
    expect(square.factors == [Factor(square.values[0], 1)] * 2)
    return square.values[0]
