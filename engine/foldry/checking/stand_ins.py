"""Seeded noise in the place of an operator that cannot run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from foldry.checking.draws import seed
from foldry.checking.graphs import constant, operands, same_tensor
from foldry.checking.guesses import Axes, Guess
from foldry.checking.running import RejectedError
from foldry.graph.operators import kind

_FLOAT = ir.DataType.FLOAT
_END = np.iinfo(np.int64).max


@dataclass(frozen=True)
class StandIn:
    """What replaces one node of the original, and the same node in every rewritten model.

    In the main graph its operands become results to compare. A subgraph has no way to hand them
    out, so there they are mixed into the noise and show in whatever follows.
    """

    original: ir.Node
    results: Sequence[Guess]
    key: str
    mixes: bool = False

    def replace(self, node: ir.Node, main: ir.Graph) -> dict[str, ir.Value]:
        """Take the node's place, and return the operands to compare, by their labels."""
        varying = self._varying_operands(node)
        graph, build = node.graph, _Builder(self.key, main, operands(node))
        assert graph is not None
        mixed = [build.summary(value) for value in varying.values()] if self.mixes else []
        results = [build.noise(guess, mixed) for guess in self.results]
        graph.insert_before(node, build.nodes)
        for old, new in zip(node.outputs, results, strict=True):
            new.name = old.name or new.name
            old.replace_all_uses_with(new, replace_graph_outputs=True)
        graph.remove(node, safe=True)
        return {} if self.mixes else varying

    def _varying_operands(self, node: ir.Node) -> dict[str, ir.Value]:
        """Weights are compared here and now, so that no run has to copy them out."""
        title = f"{kind(self.original)} {self.original.outputs[0].name!r}"
        before, after = operands(self.original), operands(node)
        if [value is None for value in before] != [value is None for value in after]:
            raise RejectedError(f"the inputs of {title} changed in number")
        varying = {}
        for position, (old, new) in enumerate(zip(before, after, strict=True)):
            label = f"input {position} of {title}"
            if (weight := constant(old)) is not None:
                if not same_tensor(weight, constant(new)):
                    raise RejectedError(f"the constant {label} changed")
            elif new is not None:
                varying[label] = new
        return varying


class _Builder:
    """Makes a stand-in's nodes from operators that read the same in every opset."""

    def __init__(self, key: str, main: ir.Graph, sources: Sequence[ir.Value | None]) -> None:
        self.nodes: list[ir.Node] = []
        self._key, self._main, self._sources = key, main, sources
        self._draws = 0

    def noise(self, guess: Guess, mixed: Sequence[ir.Value]) -> ir.Value:
        like = self._template(guess.shape)
        if guess.dtype.is_floating_point():
            noise = self._draw("RandomNormalLike", like)
            for summary in mixed:
                weights = self._draw("RandomNormalLike", like)
                noise = self._op("Add", noise, self._op("Mul", weights, summary))
        else:  # Zeros and ones are the likeliest to be valid as indices, masks and counts.
            noise = self._op("Floor", self._draw("RandomUniformLike", like, high=2.0))
        result = self._op("Cast", noise, to=guess.dtype.value)
        result.dtype = guess.dtype
        return result

    def summary(self, value: ir.Value) -> ir.Value:
        """One number of about unit size that depends on every element and on its place."""
        bounded = self._op("Atan", self._op("Cast", value, to=_FLOAT.value))
        weighted = self._op("Mul", bounded, self._draw("RandomNormalLike", bounded))
        count = self._op("Cast", self._op("Size", bounded), to=_FLOAT.value)
        norm = self._op("Sqrt", self._op("Add", count, self._constant(1, np.float32)))
        return self._op("Div", self._op("ReduceSum", weighted, keepdims=0), norm)

    def _template(self, shape: Sequence[int | Axes]) -> ir.Value:
        match shape:
            case [Axes(source, 0, None)]:
                return self._source(source)
        if all(isinstance(part, int) for part in shape):
            sizes = self._constant(shape, np.int64)
        else:
            sizes = self._op("Concat", *map(self._sizes, shape), axis=0)
        return self._op("Expand", self._constant(0, np.float32), sizes)

    def _sizes(self, part: int | Axes) -> ir.Value:
        if isinstance(part, int):
            return self._constant([part], np.int64)
        shape = self._op("Shape", self._source(part.source))
        starts, ends = [part.start], [_END if part.stop is None else part.stop]
        if self._main.opset_imports.get("", 0) < 10:
            return self._op("Slice", shape, starts=starts, ends=ends)
        return self._op("Slice", shape, *(self._constant(v, np.int64) for v in (starts, ends)))

    def _source(self, source: int | str) -> ir.Value:
        if isinstance(source, str):
            return next(value for value in self._main.inputs if value.name == source)
        operand = self._sources[source]
        assert operand is not None
        return operand

    def _draw(self, op_type: str, like: ir.Value, **attributes: float) -> ir.Value:
        self._draws += 1
        number = seed(f"{self._key} {self._draws}")
        return self._op(op_type, like, dtype=_FLOAT.value, seed=number, **attributes)

    def _constant(self, value: object, dtype: type) -> ir.Value:
        return self._op("Constant", value=ir.tensor(np.array(value, dtype)))

    def _op(self, op_type: str, *inputs: ir.Value, **attributes: Any) -> ir.Value:
        name = f"foldry {self._key} {len(self.nodes)}"
        node = ir.node(op_type, inputs, attributes, outputs=[ir.Value(name=name)], name=name)
        self.nodes.append(node)
        return node.outputs[0]
