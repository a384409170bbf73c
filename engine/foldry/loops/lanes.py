"""Expressions and stores, evaluated for many iterations at once.

Each iteration is a lane. A value is a scalar, or an array with an axis for each loop that runs
at once, of length one where the value does not depend on that loop.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np

from foldry.loops.arithmetic import Array, compute, numpy_type
from foldry.loops.ir import Buffer, Const, Expr, Load, Op, Store, Var
from foldry.loops.operators import FLOATS, INTEGER_DIVISIONS, limits
from foldry_schemas.errors import FoldryError

MAX_ELEMENTS = 1 << 29


class CarriedError(Exception):
    """A lane read an element of its own copy of a buffer before writing it."""

    def __init__(self, loop: int, buffer: Buffer) -> None:
        self.loop, self.buffer = loop, buffer


@dataclass(frozen=True)
class Memory:
    """A buffer's elements. Lanes with copies of their own find them at `base`."""

    data: Array
    shape: tuple[int, ...]
    base: Array = field(default_factory=lambda: np.zeros((), np.intp))
    # For copies that were made on speculation: the id of the loop, and what has been written.
    loop: int = 0
    defined: Array | None = None


@dataclass
class Lanes:
    values: dict[Var, Array]
    memory: dict[Buffer, Memory] = field(default_factory=dict)
    shape: tuple[int, ...] = ()
    # The lanes that are running, or None for all.
    mask: Array | None = None

    def where(self, condition: Array) -> Lanes | None:
        """The running lanes in which `condition` holds, if any."""
        if condition.all():
            return self
        mask = condition if self.mask is None else self.mask & condition
        return Lanes(self.values, self.memory, self.shape, mask) if mask.any() else None

    def widened(self, width: int, used: set[Buffer]) -> Lanes:
        """Each lane, `width` times, with only the `used` of what may be many buffers."""
        memory = {each: self.memory[each] for each in used if each in self.memory}
        return Lanes(
            {var: _extended(value) for var, value in self.values.items()},
            {b: replace(m, base=_extended(m.base)) for b, m in memory.items()},
            (*self.shape, width),
            None if self.mask is None else _extended(self.mask),
        )

    def allocate(self, buffer: Buffer, shape: tuple[int, ...], loop: int = 0) -> None:
        """Give each lane a copy, filled so that a result that depends on the filling stands out."""
        size, count = math.prod(shape), math.prod(self.shape)
        if size * count > MAX_ELEMENTS:
            raise FoldryError(
                "limit-exceeded",
                f"The buffer {buffer.name!r} is too large to evaluate. Use smaller sizes.",
            )
        filling = math.nan if buffer.dtype in FLOATS else (limits(buffer.dtype)[1] + 2) // 3
        data = np.full(size * count, filling, numpy_type(buffer.dtype))
        base = np.arange(count).reshape(self.shape) * size
        defined = np.zeros(data.size, bool) if loop else None
        self.memory[buffer] = Memory(data, shape, base, loop, defined)

    def value(self, expr: Expr) -> Array:
        if isinstance(expr, Var):
            return self.values[expr]
        if isinstance(expr, Const):
            return np.array(expr.value, numpy_type(expr.dtype))
        if isinstance(expr, Load):
            return self._load(expr)
        if expr.op in ("if_then_else", "and", "or"):
            return self._lazily(expr)
        args = [self.value(arg) for arg in expr.args]
        if expr.op in INTEGER_DIVISIONS and self._anywhere(args[1] == 0):
            raise _fault("divides an integer by zero")
        return compute(expr.op, args, expr.dtype)

    def store(self, store: Store) -> None:
        memory = self.memory[store.buffer]
        value, address = self.value(store.value), self._address(store)
        if self.mask is not None:
            value, address, mask = np.broadcast_arrays(value, address, self.mask)
            value, address = value[mask], address[mask]
        memory.data[address] = value
        if memory.defined is not None:
            memory.defined[address] = True

    def _lazily(self, expr: Op) -> Array:
        condition = self.value(expr.args[0])
        arms = expr.args[1:]
        if expr.op != "if_then_else":
            arms = (*arms, Const(False, "bool")) if expr.op == "and" else (Const(1, "bool"), *arms)
        then, otherwise = self.where(condition), self.where(~condition)
        if then is None or otherwise is None:
            return self.value(arms[then is None])
        return np.where(condition, then.value(arms[0]), otherwise.value(arms[1]))

    def _load(self, load: Load) -> Array:
        memory, address = self.memory[load.buffer], self._address(load)
        if memory.defined is not None and self._anywhere(~memory.defined.take(address)):
            raise CarriedError(memory.loop, load.buffer)
        return np.asarray(memory.data.take(address))

    def _address(self, access: Load | Store) -> Array:
        memory = self.memory[access.buffer]
        offset = np.zeros((), np.intp)
        for axis, (expr, size) in enumerate(zip(access.indices, memory.shape, strict=True)):
            index = self.value(expr).astype(np.intp, copy=False)
            # As unsigned numbers, negative indices are large ones.
            if (outside := index.view(np.uintp) >= size).any():
                if self._anywhere(outside):
                    verb = "reads" if isinstance(access, Load) else "writes"
                    name = access.buffer.name
                    raise _fault(f"{verb} outside axis {axis} of {name!r}, whose size is {size}")
                index = np.where(outside, 0, index)
            offset = np.asarray(offset * size + index) if axis else index
        return offset + memory.base if memory.base.ndim else offset

    def _anywhere(self, condition: Array) -> bool:
        return bool((condition if self.mask is None else condition & self.mask).any())


def _extended(value: Array) -> Array:
    return value[..., None] if value.ndim else value


def _fault(what: str) -> FoldryError:
    return FoldryError("invalid-model", f"The function {what}. Correct it, or its inputs.")
