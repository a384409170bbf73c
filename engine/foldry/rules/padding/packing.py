"""Between the grid of rows and tokens, and the needed tokens in one long row."""

from collections.abc import Iterable
from functools import reduce

import numpy as np
import onnx_ir as ir

from foldry.algebra import Int
from foldry.graph.facts import rank, shape
from foldry.rewriting import Builder, sizes
from foldry.rules.padding.needs import Axes, Grid, Need

# Of one score, which in a row stays in the cache; and of one turn of the Loop.
_COST_IN_A_ROW, _COST_ON_THE_GRID, _COST_OF_A_TURN = 3, 4, 60_000


class Packing:
    """A packed tensor keeps its rank: its batch axis is 1, and its token axis holds all rows."""

    def __init__(self, g: Builder, grid: Grid, needs: Iterable[Need]) -> None:
        self._g, self.grid = g, grid
        idle = [need.idle(g) for need in {need.key: need for need in needs}.values()]
        needed = g.op("Sub", 1, reduce(lambda a, b: g.op("Mul", a, b), idle))
        self._needed = self.stretched(
            g.op("Cast", needed, to=int(ir.DataType.INT64)), {0: grid.rows, 1: grid.tokens}
        )
        self._places = g.op("Reshape", g.op("NonZero", g.op("Reshape", self._needed, [-1])), [-1])
        self.count: Int = shape(self._places)[0]
        self._lengths = g.op("ReduceSum", self._needed, axes=[1])
        self.ends = g.op("CumSum", self._lengths, np.int64(0))
        """For each row, as a column: where its tokens end in the long row."""
        self.starts = g.op("Sub", self.ends, self._lengths)
        self.positions = g.op("Mod", self._places, [grid.tokens])
        """Where in its own row each packed token was."""
        # Spread out, the padding repeats a token of its own row, so that rows stay apart.
        so_far = g.op("CumSum", self._needed, np.int64(1))
        any_yet = g.op("Cast", g.op("Greater", so_far, 0), to=int(ir.DataType.INT64))
        self._slots = g.op("Add", self.starts, g.op("Sub", so_far, any_yet))

    def rows_pay(self, heads: int) -> ir.Value:
        """Whether attention costs less row by row than on the whole grid. Never with no rows."""
        g, (rows, tokens) = self._g, (self.grid.rows, self.grid.tokens)
        pairs = g.op("ReduceSum", g.op("Mul", self._lengths, self._lengths), keepdims=0)
        by_rows = g.op("Mul", pairs, _COST_IN_A_ROW)
        each = _COST_ON_THE_GRID * tokens * tokens - _COST_OF_A_TURN // heads
        return g.op("Less", by_rows, sizes.scalar(g, rows * each))

    def pack(self, value: ir.Value, axes: Axes) -> ir.Value:
        g, order = self._g, _grid_first(axes, rank(value))
        whole = self.stretched(value, {axes[0]: self.grid.rows, axes[1]: self.grid.tokens})
        front = g.transpose(whole, order)
        line = g.reshape(front, [self.grid.rows * self.grid.tokens, *shape(front)[2:]])
        packed = g.op("Unsqueeze", g.op("Gather", line, self._places), axes=[0])
        return g.transpose(packed, np.argsort(order).tolist())

    def spread(self, packed: ir.Value, axes: Axes) -> ir.Value:
        g, order = self._g, _grid_first(axes, rank(packed))
        line = g.op("Squeeze", g.transpose(packed, order), axes=[0])
        return g.transpose(g.op("Gather", line, self._slots), np.argsort(order).tolist())

    def stretched(self, value: ir.Value, extents: dict[int, Int]) -> ir.Value:
        """The value with these extents in full, where it might broadcast to them."""
        dims = shape(value)
        missing = {axis: extent for axis, extent in extents.items() if dims[axis] != extent}
        if not missing:
            return value
        whole = self._g.op("Expand", value, [missing.get(axis, 1) for axis in range(len(dims))])
        return self._g.declare(
            whole, None, [extents.get(axis, dim) for axis, dim in enumerate(dims)]
        )


def _grid_first(axes: Axes, dimensions: int) -> list[int]:
    return [*axes, *(axis for axis in range(dimensions) if axis not in axes)]
