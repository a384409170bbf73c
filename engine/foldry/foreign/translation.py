"""Builds the graph IR for a function of another format, one source operator at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

import numpy as np
import onnx_ir as ir

from foldry.foreign.origins import remember
from foldry.graph.facts import NotKnown
from foldry.graph.operators import SEALED_DOMAIN, signature
from foldry.rewriting.builder import attribute
from foldry.weights import Array

OPSET = 20
OPAQUE_DOMAIN = "foldry.opaque"
_IR_VERSION = 10

Operand = ir.Value | Array | np.generic | Sequence[int] | None
"""A list of integers becomes an int64 constant."""
Build = Callable[..., Sequence[ir.Value]]
MISFITS = (NotKnown, ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
"""What an operator's translation raises for operands that it was not written for."""


def known(condition: object) -> None:
    """Give up translating an operator unless the condition holds."""
    if not condition:
        raise NotKnown


class Translation:
    def __init__(self) -> None:
        self._nodes: list[ir.Node] = []
        self._constants: list[ir.Value] = []
        self._functions: list[ir.Function] = []
        self._taken: set[str] = set()
        self._counter = count(1)

    def name(self, wanted: str = "") -> str:
        """`wanted` if no value has that name yet, else a name like it."""
        name = wanted
        while not name or name in self._taken:
            name = f"{wanted}.{next(self._counter)}"
        self._taken.add(name)
        return name

    def value(self, name: str, dtype: ir.DataType, dims: Sequence[int | str | None]) -> ir.Value:
        """An input of the function or of a body, or the result of an opaque or sealed operator."""
        return ir.val(self.name(name), dtype, list(dims))

    def constant(self, data: ir.TensorProtocol | Array | np.generic, name: str = "") -> ir.Value:
        """While the constant is unchanged, its `const_value` stays this same object."""
        tensor = ir.tensor(np.asarray(data)) if isinstance(data, np.ndarray | np.generic) else data
        value = ir.val(
            self.name(name), tensor.dtype, list(tensor.shape.numpy()), const_value=tensor
        )
        self._constants.append(value)
        return value

    def op(self, op_type: str, *operands: Operand, **attributes: Any) -> ir.Value:
        return self.multi_op(op_type, 1, *operands, **attributes)[0]

    def multi_op(
        self, op_type: str, results: int, *operands: Operand, **attributes: Any
    ) -> Sequence[ir.Value]:
        schema = signature(op_type, OPSET)
        assert schema is not None, op_type
        given = [
            attribute(n, a, schema.attributes[n]) for n, a in attributes.items() if a is not None
        ]
        outputs = [ir.Value(name=self.name()) for _ in range(results)]
        return self._add(ir.Node("", op_type, map(self._operand, operands), given, outputs=outputs))

    @contextmanager
    def of(self, source: object, inputs: Sequence[ir.Value | None]) -> Iterator[list[ir.Value]]:
        """Mark the nodes made inside as one source operator. Put its results in the list.

        If the block raises, its nodes are dropped.
        """
        first, outputs = len(self._nodes), list[ir.Value]()
        try:
            yield outputs
        except BaseException:
            for node in self._nodes[first:]:
                node.resize_inputs(0)
            del self._nodes[first:]
            raise
        remember(source, self._nodes[first:], inputs, outputs)

    def opaque(
        self, source: object, kind: str, inputs: Sequence[ir.Value | None], outputs: list[ir.Value]
    ) -> None:
        """An operator that Foldry does not know. Like any other, it goes if nothing reads it."""
        with self.of(source, inputs) as results:
            results += self._add(ir.Node(OPAQUE_DOMAIN, kind, inputs, outputs=outputs))

    def sealed(
        self, source: object, inputs: Sequence[ir.Value], outputs: list[ir.Value], build: Build
    ) -> None:
        """An operator that ONNX Runtime can run as what `build` makes, and no rule sees into."""
        formal = [ir.Value(name=self.name(), type=v.type, shape=v.shape) for v in inputs]
        outer, self._constants = self._constants, []
        try:
            graph = self.body(formal, build)
            stored = [
                ir.Node("", "Constant", [], [ir.AttrTensor("value", v.const_value)], outputs=[v])
                for v in self._constants
                if v.const_value is not None
            ]
        finally:
            self._constants = outer
        graph.insert_before(graph[0], stored)
        graph.opset_imports[""] = OPSET
        name = f"Operator{len(self._functions)}"
        self._functions.append(ir.Function(SEALED_DOMAIN, name, graph=graph, attributes=[]))
        with self.of(source, inputs) as results:
            results += self._add(ir.Node(SEALED_DOMAIN, name, inputs, outputs=outputs))

    def body(self, inputs: Sequence[ir.Value], build: Build) -> ir.Graph:
        """A subgraph of what `build` makes from `inputs`. It may read outer values."""
        outer, self._nodes = self._nodes, []
        try:
            outputs = self._own(build(*inputs))
            return ir.Graph(inputs, outputs, nodes=self._nodes, name=self.name())
        finally:
            self._nodes = outer

    def model(self, name: str, inputs: Sequence[ir.Value], outputs: Sequence[ir.Value]) -> ir.Model:
        """`outputs` must have their types and shapes. Repeated ones get an Identity."""
        outputs = self._own(outputs)
        graph = ir.Graph(
            inputs,
            outputs,
            nodes=self._nodes,
            initializers=[value for value in self._constants if value.uses()],
            name=name,
            opset_imports={"": OPSET},
        )
        graph.opset_imports.update({node.domain: 1 for node in graph.all_nodes() if node.domain})
        return ir.Model(
            graph, ir_version=_IR_VERSION, producer_name="foldry", functions=self._functions
        )

    def _own(self, results: Sequence[ir.Value]) -> list[ir.Value]:
        """Each output of a graph must be a different result of one of its nodes."""
        free, outputs = {value for node in self._nodes for value in node.outputs}, []
        for value in results:
            own = value if value in free else self.op("Identity", value)
            own.type, own.shape = value.type, value.shape
            free.discard(own)
            outputs.append(own)
        return outputs

    def _operand(self, given: Operand) -> ir.Value | None:
        if given is None or isinstance(given, ir.Value):
            return given
        return self.constant(np.array(given, np.int64) if isinstance(given, Sequence) else given)

    def _add(self, node: ir.Node) -> Sequence[ir.Value]:
        node.name, node.version = self.name(), 1 if node.domain else OPSET
        self._nodes.append(node)
        return node.outputs
