"""Running a function of the loop IR in NumPy.

The result is that of running every loop in order, whatever its kind. Iterations that do not
depend on one another are computed at once.
"""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from foldry.loops.arithmetic import Array, numpy_type
from foldry.loops.dependence import Dependences, dependences
from foldry.loops.ir import Allocate, Block, Body, Buffer, Expr, For, Function, If, Let, Store, Var
from foldry.loops.lanes import CarriedError, Lanes, Memory
from foldry.loops.traversal import sizes, variables
from foldry_schemas.errors import FoldryError

# Few enough for the values of a statement to stay in the cache.
MAX_LANES = 1 << 16
MAX_COPIED_ELEMENTS = 1 << 24
# Work counts statements times lanes; starting a statement costs as much as this many lanes.
STATEMENT_WORK = 2_000
MAX_WORK = 10**10


def evaluate(
    function: Function, arguments: Sequence[ArrayLike], max_work: int = MAX_WORK
) -> list[Array]:
    """Each parameter's value after the call. `arguments`, one for each, are left as they are.

    Raises FoldryError for an access out of bounds, an integer division by zero, arguments that
    do not fit, and a function that is too large. Temporaries start as NaN, or as a large integer.
    """
    with np.errstate(all="ignore"):
        lanes, results = _bind(function, arguments)
        machine = _Machine(dependences(function, lanes.values), max_work)
        while True:
            try:
                machine.allocate(function.allocations, lanes)
                machine.run(function.body, lanes)
                return results
            except CarriedError as error:
                machine.dependences[error.loop].carried.add(error.buffer)
                lanes, results = _bind(function, arguments)


def sizes_at(shape: Iterable[Expr], values: Mapping[Var, ArrayLike]) -> tuple[int, ...]:
    """A shape, for these values of its variables."""
    lanes = Lanes({var: np.asarray(value, numpy_type(var.dtype)) for var, value in values.items()})
    return _shape(shape, lanes)


def _shape(shape: Iterable[Expr], lanes: Lanes) -> tuple[int, ...]:
    return tuple(int(lanes.value(size).max(initial=0)) for size in shape)


def _bind(function: Function, arguments: Sequence[ArrayLike]) -> tuple[Lanes, list[Array]]:
    pairs = [
        (parameter, np.array(argument, numpy_type(parameter.dtype), order="C"))
        for parameter, argument in zip(function.parameters, arguments, strict=True)
    ]
    lanes = Lanes({var: array for var, array in pairs if isinstance(var, Var)})
    buffers = {buffer: array for buffer, array in pairs if isinstance(buffer, Buffer)}
    for buffer, array in buffers.items():
        for size, actual in zip(buffer.shape, array.shape, strict=False):
            if isinstance(size, Var):
                lanes.values.setdefault(size, np.array(actual, size.dtype))
    for size in sizes(function):
        if size not in lanes.values:
            message = f"No argument gives the size {size.name!r}. Make it a parameter."
            raise FoldryError("invalid-model", message)
    for buffer, array in buffers.items():
        if (shape := _shape(buffer.shape, lanes)) != array.shape:
            message = f"The buffer {buffer.name!r} needs the shape {shape}, not {array.shape}."
            raise FoldryError("invalid-inputs", message)
        lanes.memory[buffer] = Memory(array.reshape(-1), shape)
    return lanes, [array for _, array in pairs]


class _Machine:
    def __init__(self, found: Mapping[int, Dependences], max_work: int) -> None:
        self.dependences = found
        self.work_left = max_work

    def allocate(self, buffers: Sequence[Buffer], lanes: Lanes) -> None:
        for buffer in buffers:
            lanes.allocate(buffer, _shape(buffer.shape, lanes))
            self._spend(lanes.memory[buffer].data.size // 8)

    def run(self, body: Body, lanes: Lanes | None) -> None:
        if lanes is None:
            return
        for statement in body:
            self._spend(STATEMENT_WORK + math.prod(lanes.shape))
            match statement:
                case Store():
                    lanes.store(statement)
                case Block():
                    self._block(statement, lanes)
                case For():
                    self._loop(statement, lanes)
                case If():
                    condition = lanes.value(statement.condition)
                    self.run(statement.then, lanes.where(condition))
                    self.run(statement.otherwise, lanes.where(~condition))
                case Let():
                    lanes.values[statement.var] = lanes.value(statement.value)
                case Allocate():
                    self.allocate([statement.buffer], lanes)

    def _block(self, block: Block, around: Lanes) -> None:
        lanes = around if block.predicate is None else around.where(around.value(block.predicate))
        if lanes is None:
            return
        for axis in block.axes:
            lanes.values[axis.var] = lanes.value(axis.value)
        self.allocate(block.allocations, lanes)
        if block.init:
            first = np.array(True)
            for axis in block.axes:
                if axis.kind == "reduce":
                    first = first & (lanes.values[axis.var] == lanes.value(axis.start))
            self.run(block.init, lanes.where(first))
        self.run(block.body, lanes)

    def _loop(self, loop: For, lanes: Lanes) -> None:
        start, extent = lanes.value(loop.start), lanes.value(loop.extent)
        running = extent if lanes.mask is None else np.where(lanes.mask, extent, 0)
        count = int(running.max()) if loop.body else 0
        found = self.dependences[id(loop)]
        width = min(count, _width(found, lanes))
        if width > 1:
            for first in range(0, count, width):
                offsets = np.arange(first, min(first + width, count), dtype=loop.var.dtype)
                wide = lanes.widened(offsets.size, found.used)
                offsets = offsets.reshape(*[1] * len(lanes.shape), -1)
                wide.values[loop.var] = start[..., None] + offsets
                for buffer in found.scratch:
                    wide.allocate(buffer, lanes.memory[buffer].shape, id(loop))
                self.run(loop.body, wide.where(offsets < extent[..., None]))
            return
        if count * STATEMENT_WORK > self.work_left:
            self._spend(count * STATEMENT_WORK)
        for offset in range(count):
            lanes.values[loop.var] = np.asarray(start + offset, loop.var.dtype)
            self.run(loop.body, lanes.where(offset < extent) if extent.ndim else lanes)

    def _spend(self, work: int) -> None:
        self.work_left -= work
        if self.work_left < 0:
            message = "The function takes too many steps to evaluate. Use smaller sizes."
            raise FoldryError("limit-exceeded", message)


def _width(loop: Dependences, lanes: Lanes) -> int:
    """How many iterations may run at once."""
    copied = loop.scratch | loop.local
    if loop.carried or not all(variables(buffer.shape) <= lanes.values.keys() for buffer in copied):
        return 1
    elements = sum(math.prod(_shape(buffer.shape, lanes)) for buffer in copied)
    return min(MAX_LANES, MAX_COPIED_ELEMENTS // max(elements, 1)) // math.prod(lanes.shape)
