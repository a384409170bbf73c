"""Computes a value of a loop's body for all iterations at once, along a new first axis."""

import numpy as np
import onnx_ir as ir

from foldry.algebra import Int, variables
from foldry.graph.facts import (
    axis_of,
    is_literal,
    literal,
    operand,
    operands,
    optional_operand,
    param,
    rank,
    shape,
)
from foldry.graph.operators import ELEMENTWISE, PRODUCTS, RESHAPES, SOFTMAXES, kind, opset_of
from foldry.rewriting import Builder, NearMiss, require
from foldry.rules.recurrence.counting import progression
from foldry.rules.recurrence.frames import Frame, time_major
from foldry.rules.recurrence.iterations import Iterations


class Lifter:
    def __init__(self, g: Builder, loop: Iterations) -> None:
        self._g, self._loop = g, loop
        self.lifted: dict[ir.Value, ir.Value] = {}
        self._require_fixed(loop.count)

    def dims(self, value: ir.Value) -> list[Int]:
        self._require_fixed(*shape(value))
        return list(shape(value))

    def _require_fixed(self, *sizes: Int) -> None:
        origins = self._g.workspace.inference.origins
        require(
            all(self._loop.is_outside(origins[v][0]) for size in sizes for v in variables(size)),
            "a size may change from one iteration to the next",
        )

    def lift(self, value: ir.Value | Frame) -> ir.Value:
        if isinstance(value, Frame):
            return self._frames(value)
        if value not in self.lifted:
            self.lifted[value] = self._computed(value)
        return self._g.reshape(self.lifted[value], [self._loop.count, *self.dims(value)])

    def _frames(self, frame: Frame) -> ir.Value:
        g, count = self._g, self._loop.count
        start, stride = progression(frame.position)
        self._require_fixed(start)
        whole = time_major(g, frame)
        if (start, stride, count) == (0, 1, frame.dims[frame.axis]):
            return whole
        if isinstance(start, int) and isinstance(count, int):
            require(count < 2**31, "the loop runs past the end of its input")
            return g.op("Gather", whole, start + stride * np.arange(count), axis=0)
        # ONNX Runtime turns a Gather of a Range into a Slice, which misreads negative bounds.
        iterations = g.op("Range", 0, g.op("Squeeze", [count], axes=[0]), 1)
        positions = g.op("Add", g.op("Mul", iterations, stride), [start])
        return g.op("Gather", whole, positions, axis=0)

    def _invariant(self, value: ir.Value | None) -> ir.Value | None:
        """The value as it can be read outside the loop, if no iteration changes it."""
        if value is None or self._loop.is_outside(value):
            return value
        return self._g.stored(literal(value)) if is_literal(value) else None

    def _repeated(self, same: ir.Value, value: ir.Value) -> ir.Value:
        return self._g.op("Expand", same, [self._loop.count, *self.dims(value)])

    def _computed(self, value: ir.Value) -> ir.Value:
        g, node = self._g, value.producer()
        if (same := self._invariant(value)) is not None:
            return self._repeated(same, value)
        if (frame := self._loop.locate(value)) is not None:
            return self._frames(frame)
        if node is None:
            raise NearMiss("a step's input or output depends on a state from the step before")
        first, name = operand(node, 0), kind(node)
        if name in RESHAPES:
            return self.lift(first)
        if name == "Clip":
            fixed = all(map(self._invariant, operands(node)[1:]))
            require(fixed, "the bounds of a Clip are computed in the loop")
        if name in ELEMENTWISE:
            result = g.like(node, *(self._aligned(given, rank(value)) for given in node.inputs))
            varies = any(self._invariant(given) is None for given in operands(node))
            return result if varies else self._repeated(result, value)
        if name == "Concat":
            axis = 1 + axis_of(node, rank(value))
            return g.op("Concat", *map(self.lift, operands(node)), axis=axis)
        if name in SOFTMAXES and (opset_of(node) >= 13 or rank(value) == 2):
            return g.like(node, self.lift(first), axis=1 + axis_of(node, rank(value)))
        if name == "Gather" and (table := self._invariant(first)) and not param(node, "axis"):
            return g.like(node, table, self.lift(operand(node, 1)))
        matrix = self._invariant(operand(node, 1)) if name in PRODUCTS else None
        if matrix and rank(matrix) == 2 and not param(node, "transA"):
            return self._product(node, matrix)
        raise NearMiss(f"the loop also computes {name}, which cannot be done for all steps at once")

    def _aligned(self, value: ir.Value | None, dimensions: int) -> ir.Value | None:
        """An operand that broadcasts against lifted values as it did against theirs."""
        if value is None or (same := self._invariant(value)) is not None:
            return value and same
        units = [1] * (dimensions - rank(value))
        return self._g.reshape(self.lift(value), [self._loop.count, *units, *self.dims(value)])

    def _product(self, node: ir.Node, matrix: ir.Value) -> ir.Value:
        g = self._g
        require(param(node, "alpha", 1) == param(node, "beta", 1) == 1, "a Gemm is scaled")
        if param(node, "transB"):
            matrix = g.transpose(matrix, [1, 0])
        result = g.op("MatMul", self.lift(operand(node, 0)), matrix)
        bias = self._aligned(optional_operand(node, 2), 2)
        return result if bias is None else g.op("Add", result, bias)
