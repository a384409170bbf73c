"""Where each value of the graph is. Transposes and reshapes wait until an operator needs them."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from foldry.algebra import Int
from foldry.foreign.tflite.writing.draft import Draft, writable
from foldry.graph.facts import Shape, constant, dtype, facts, is_literal, operand, rank, shape
from foldry.rewriting import made_by

Order = Sequence[int]


class View(NamedTuple):
    """A value is `tensor`, reshaped to `dims` and then transposed by `perm`."""

    tensor: int
    dims: Shape
    perm: tuple[int, ...]

    @property
    def order(self) -> list[int]:
        """The value's axes in the order in which they are stored."""
        return inverse(self.perm)

    @property
    def moves_elements(self) -> bool:
        axes = [axis for axis in self.perm if self.dims[axis] != 1]
        return axes != sorted(axes)


def inverse(order: Order) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def is_spellable(dims: Sequence[Int]) -> bool:
    """Whether a constant can ask RESHAPE for these dimensions."""
    unknown = sum(not isinstance(dim, int) for dim in dims)
    return unknown == 0 or (unknown == 1 and 0 not in dims)


class Layouts:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.views: dict[ir.Value, View] = {}
        self._made: dict[Hashable, int] = {}

    def place(self, value: ir.Value, tensor: int, order: Order | None = None) -> None:
        """The tensor holds the value, with its axes in this order."""
        dims = facts(value).shape or ()
        order = range(len(dims)) if order is None else order
        stored = self.draft.shapes[tensor] = tuple(dims[axis] for axis in order)
        self.views[value] = View(tensor, stored, tuple(inverse(order)))

    def view(self, value: ir.Value) -> View:
        if is_literal(value) and value not in self.views:
            self.place(value, self.draft.constant(constant(value)))
        return self.views[value]

    def result(self, value: ir.Value, order: Order | None = None) -> int:
        """A new tensor for the value."""
        dims = shape(value) if order is None else [shape(value)[axis] for axis in order]
        self.place(value, tensor := self.draft.tensor(dtype(value), dims), order)
        return tensor

    def tensor(self, value: ir.Value, order: Order | None = None) -> int:
        """A tensor that holds the value, with its axes in this order."""
        if is_literal(value) and order is not None:
            return self.draft.constant(constant(value).transpose(order))
        view = self.view(value)
        if order is not None:
            view = view._replace(perm=tuple(view.perm[axis] for axis in order))
        dims = tuple(view.dims[axis] for axis in view.perm)
        if dims == view.dims and not view.moves_elements:
            return self.reshaped(view.tensor, dims)
        if not view.moves_elements and is_spellable(dims):
            return self.reshaped(view.tensor, dims)
        if view not in self._made:
            inputs = [self.reshaped(view.tensor, view.dims), self.draft.integers(view.perm)]
            result, version = self.draft.like(view.tensor, dims), 4 if len(dims) > 4 else 1
            self._made[view] = self.draft.add("TRANSPOSE", inputs, [result], "Transpose", version)
        return self._made[view]

    def reshaped(self, tensor: int, dims: Sequence[Int]) -> int:
        key = tensor, tuple(dims)
        if self.draft.shapes[tensor] == key[1]:
            return tensor
        if key not in self._made:
            writable(is_spellable(dims), "RESHAPE can work out only one dimension")
            target = self.draft.integers([dim if isinstance(dim, int) else -1 for dim in dims])
            result = self.draft.like(tensor, dims)
            self._made[key] = self.draft.add("RESHAPE", [tensor, target], [result])
        return self._made[key]

    def reshape(self, value: ir.Value, tensor: int) -> None:
        """The value has the tensor's elements, in their order."""
        self.views[value] = View(tensor, shape(value), tuple(range(rank(value))))

    def elements(self, value: ir.Value) -> int:
        """A tensor of any shape that has the value's elements in their order."""
        view = self.view(value)
        return self.tensor(value) if view.moves_elements else view.tensor

    def order(self, values: Sequence[ir.Value], dimensions: int) -> list[int]:
        """The order of axes in which an operator gets these operands with the least movement."""
        views = [self.view(value) for value in values if not is_literal(value)]
        if not views or any(len(view.dims) != dimensions for view in views):
            return list(range(dimensions))
        return max(views, key=lambda view: sum(dim != 1 for dim in view.dims)).order

    def sizes(self, value: ir.Value) -> int:
        """The value as int32, which TFLite wants for sizes and positions."""
        if is_literal(value):
            limits = np.iinfo(np.int32)
            return self.draft.integers(np.clip(constant(value), limits.min, limits.max))
        if (cast := made_by(value, "Cast")) and dtype(operand(cast, 0)) == ir.DataType.INT32:
            value = operand(cast, 0)
        if dtype(value) == ir.DataType.INT32:
            return self.tensor(value)
        result = self.draft.tensor(ir.DataType.INT32, shape(value))
        return self.draft.add("CAST", [self.tensor(value)], [result])


Write = Callable[[ir.Node, Layouts], Any]
WRITERS: dict[str, Write] = {}


def writes(*op_types: str) -> Callable[[Write], Write]:
    def register(write: Write) -> Write:
        WRITERS.update(dict.fromkeys(op_types, write))
        return write

    return register
