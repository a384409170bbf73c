"""A graph as the body of a function. Operators that no rule touched are copied as they came."""

from typing import Any

import onnx_ir as ir
from torch_mlir import ir as mlir

from foldry.foreign.mlir import effects
from foldry.foreign.mlir.document import (
    Op,
    Value,
    blocks,
    children,
    descendants,
    is_used,
    maker,
    read_by,
)
from foldry.foreign.mlir.reading.function import Function, Source
from foldry.foreign.mlir.tensors import LITERAL, retyped
from foldry.foreign.mlir.writing.emitter import WRITERS, Emitter, can_write
from foldry.foreign.mlir.writing.layers import bias_after, linear
from foldry.foreign.mlir.writing.sizes import computed_sizes
from foldry.foreign.origins import Untouched, source_of, steps
from foldry.foreign.program import UnwritableError
from foldry.foreign.translation import MISFITS
from foldry.graph.facts import param
from foldry.graph.usage import is_read
from foldry.shapes import Inference


def replace_body(target: Op, function: Function, model: ir.Model) -> None:
    """`target` is a copy of the function, in the same context."""
    for op in reversed(children(target)):
        op.erase()
    inference = Inference(model)
    for node in model.graph:
        inference.infer(node)
    with mlir.InsertionPoint(blocks(target)[0]), target.location:
        _Body(function, model.graph, list(blocks(target)[0].arguments)).write()
    for op in reversed(children(target)):
        if not any(map(is_used, op.results)) and (op.name == LITERAL or effects.is_detail(op)):
            op.erase()


class _Body:
    def __init__(self, function: Function, graph: ir.Graph, arguments: list[Value]) -> None:
        self._function, self._graph = function, graph
        self._emitter = Emitter(function.literals)
        self._emitter.tensors |= zip(graph.inputs, arguments, strict=True)
        # A function that returns more than tensors has its return among the steps.
        end = children(function.op)[-1]
        self._steps = sorted(steps(graph), key=lambda step: _is_copy_of(step, end))
        self._loose = {step for step in self._steps if isinstance(step, ir.Node)}
        self._copies: dict[Any, Op] = {}
        self._products: dict[ir.Node, ir.Node] = {}
        """Products that wait for their bias, by the node that adds it."""

    def write(self) -> None:
        *body, end = children(self._function.op)
        for op in body:
            if op.name == effects.SYMBOL:
                self._detail(op.result, {})
        self._bind(list(self._graph.inputs))
        for step in self._steps:
            if isinstance(step, Untouched):
                self._copy(step)
            else:
                self._write(step)
            self._bind(list(step.outputs))
        if self._function.returns_tensors:
            results = map(self._emitter.operand, self._graph.outputs)
            self._clone(end, dict(zip(end.operands, results, strict=False)))

    def _copy(self, step: Untouched) -> None:
        assert isinstance(step.source, Source)
        pairs = zip(step.source.inputs, step.inputs, strict=False)
        copy = self._clone(step.source.op, {old: self._emitter.operand(new) for old, new in pairs})
        self._emitter.tensors |= zip(step.outputs, copy.results, strict=False)

    def _clone(self, op: Op, given: dict[Value, Value]) -> Op:
        read = {
            old: retyped(given[old], old) if old in given else self._detail(old, given)
            for old in read_by(op)
        }
        copy = op.clone().operation
        for each in (copy, *descendants(copy)):
            for position, old in enumerate(list(each.operands)):
                if old in read:
                    each.operands[position] = read[old]
        return copy

    def _detail(self, value: Value, given: dict[Value, Value]) -> Value:
        """A number or a list, prepared again from the tensors that are there now."""
        op = maker(value)
        assert op is not None
        if op not in self._copies:
            self._copies[op] = self._clone(op, given)
        return self._copies[op].results[list(op.results).index(value)]

    def _write(self, node: ir.Node) -> None:
        e, source = self._emitter, source_of(node)
        try:
            with source.op.location if isinstance(source, Source) else self._function.op.location:
                if not any(map(is_read, node.outputs)):
                    return
                if (sizes := computed_sizes(e, node)) is not None:
                    e.sizes[node.outputs[0]] = sizes
                elif (total := bias_after(node)) in self._loose and total is not None:
                    self._products[total] = node
                elif node in self._products:
                    e.tensors[node.outputs[0]] = linear(e, self._products[node], node)
                elif can_write(node):
                    made = WRITERS[node.op_type](e, node)
                    results = made if isinstance(made, list) else [made]
                    e.tensors |= zip(node.outputs, results, strict=False)
                else:
                    raise UnwritableError(objection(node))
        except (*MISFITS, AssertionError) as error:
            raise UnwritableError(f"too little is known about a {node.op_type}") from error

    def _bind(self, values: list[ir.Value]) -> None:
        for value in values:
            binding = self._function.bindings.get(str(value.name))
            if binding is not None and value in self._emitter.tensors:
                self._clone(binding, {binding.operands[0]: self._emitter.tensors[value]})


def _is_copy_of(step: Untouched | ir.Node, op: Op) -> bool:
    return isinstance(step, Untouched) and isinstance(step.source, Source) and step.source.op == op


def objection(node: ir.Node) -> str | None:
    if node.op_type == "Gelu" and param(node, "approximate") == "tanh":
        return "torch-mlir compiles its gelu with tanh less exactly than the formula"
    return None if can_write(node) else f"the torch dialect has no operator for this {node.op_type}"
