"""A translation that knows the type and shape of each value as soon as it is made."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from foldry.algebra import Expr, Int
from foldry.foreign.relax.terms import Tensor, UnfollowedError, dtype_named, need
from foldry.foreign.translation import OPSET, Build, Translation
from foldry.graph.facts import dtype, facts, shape
from foldry.graph.nesting import scopes
from foldry.shapes import Inference
from foldry.shapes.registry import Inferred


def blank_inference() -> Inference:
    graph = ir.Graph([], [], nodes=[], opset_imports={"": OPSET})
    return Inference(ir.Model(graph, ir_version=10))


class Building(Translation):
    def __init__(self) -> None:
        super().__init__()
        self._inference = blank_inference()
        self._inputs: list[ir.Value] = []

    def input(self, name: str, type: Tensor) -> ir.Value:
        dims = [dim if dim is None or isinstance(dim, int) else str(dim) for dim in type.dims]
        value = self.value(name, type.dtype, dims)
        self._inference.assign(value, Inferred(type.dtype, type.dims))
        self._inputs.append(value)
        return value

    def scalar(self, number: Any, like: ir.Value) -> ir.Value:
        need(isinstance(number, int | float), "a number is only known when it runs")
        with np.errstate(over="ignore"):
            return self.constant(np.array(number, dtype(like).numpy()))

    def cast(self, x: ir.Value, to: ir.DataType | str | None) -> ir.Value:
        """None and "void" are how Relax says that a type stays."""
        if to is None or to in ("void", ""):
            return x
        wanted = to if isinstance(to, ir.DataType) else dtype_named(to)
        return x if dtype(x) == wanted else self.op("Cast", x, to=int(wanted))

    def transposed(self, x: ir.Value, order: Sequence[int]) -> ir.Value:
        return x if [*order] == sorted(order) else self.op("Transpose", x, perm=[*order])

    def restored(self, x: ir.Value, order: Sequence[int]) -> ir.Value:
        """Undo `transposed`."""
        return self.transposed(x, np.argsort(order).tolist())

    def sizes(self, dims: Sequence[Int], near: ir.Value | None = None) -> ir.Value:
        """A shape tensor. Symbolic sizes are read from `near` or from an input."""
        if all(isinstance(dim, int) for dim in dims):
            return self.constant(np.array(dims, np.int64))
        holders = [near, *self._inputs] if near else self._inputs
        return self.op("Concat", *(self._size(dim, holders) for dim in dims), axis=0)

    def _size(self, dim: Int, holders: Sequence[ir.Value]) -> ir.Value:
        if isinstance(dim, int):
            return self.sizes([dim])
        for value in holders:
            if dim in shape(value):
                axis = shape(value).index(dim)
                return self.op("Shape", value, start=axis, end=axis + 1)
        if dim.atom is not None:
            raise UnfollowedError(f"no operand has the size {dim}")
        total = self.sizes([0])
        for monomial, coefficient in dim.terms.items():
            term = self.sizes([coefficient])
            for atom in monomial:
                term = self.op("Mul", term, self._size(Expr({(atom,): 1}), holders))
            total = self.op("Add", total, term)
        return total

    def whole(self, source: object, operands: Sequence[ir.Value], build: Build) -> ir.Value:
        """One operator to the rules, with the shape that `build` gives its only result."""
        result = ir.Value(name=self.name())

        def typed(*formal: ir.Value) -> Sequence[ir.Value]:
            for value, actual in zip(formal, operands, strict=True):
                self._inference.assign(value, Inferred(dtype(actual), shape(actual)))
            outer, self._inputs = self._inputs, [*formal]
            try:
                (made,) = build(*formal)
            finally:
                self._inputs = outer
            self._inference.assign(result, Inferred(dtype(made), shape(made)))
            declare(result)
            return [made]

        self.sealed(source, operands, [result], typed)
        return result

    def copy(self, vector: ir.Value) -> ir.Value:
        """In memory of its own: it is cut from a longer vector, which is like no other."""

        def build(x: ir.Value) -> list[ir.Value]:
            mark = np.array(divmod(next(self._counter), 1024), dtype(x).numpy())
            longer = self.op("Concat", x, mark, axis=0)
            return [self.op("Slice", longer, [0], [-len(mark)])]

        return self.whole(None, [vector], build)

    def _add(self, node: ir.Node) -> Sequence[ir.Value]:
        outputs = super()._add(node)
        if not node.domain:
            self._inference.infer(node)
        return outputs


def declare(value: ir.Value) -> None:
    """Write what was inferred into the value itself."""
    value.dtype = dtype(value)
    value.shape = ir.Shape([dim if isinstance(dim, int) else None for dim in shape(value)])


def forget_facts(model: ir.Model) -> None:
    """The rules infer their own, with other symbols."""
    for graph in scopes(model):
        for value in (*graph.inputs, *(v for node in graph for v in node.outputs)):
            value.meta.pop("facts", None)


def is_typed(value: ir.Value) -> bool:
    return facts(value).dtype is not None and facts(value).shape is not None
