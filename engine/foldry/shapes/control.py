"""Inference through the bodies of If, Loop and Scan, and the sequences that loops fill."""

from collections.abc import Sequence
from functools import reduce

import onnx_ir as ir

from foldry.algebra import Int, variables
from foldry.graph.facts import NotKnown, facts, front_axes, operand, operands, param, shape
from foldry.graph.operators import kind, opset_of
from foldry.shapes.inference import Inference
from foldry.shapes.registry import Inferred, infers


def _known(value: ir.Value) -> Inferred:
    return Inferred(facts(value).dtype, facts(value).shape)


def _common(a: Inferred, b: Inferred) -> Inferred:
    if a.dims is None or b.dims is None or len(a.dims) != len(b.dims):
        return Inferred(a.dtype)
    return Inferred(a.dtype, [x if x == y else None for x, y in zip(a.dims, b.dims, strict=True)])


def _seen_outside(value: ir.Value, body: ir.Graph, inference: Inference) -> Inferred:
    """A body's result, without the symbols that only mean something inside it."""

    def outside(dim: Int) -> bool:
        return all(inference.origins[v][0].graph not in (body, None) for v in variables(dim))

    dtype, dims, _ = _known(value)
    return Inferred(dtype, None if dims is None else [d if outside(d or 0) else None for d in dims])


def _enter(body: ir.Graph, arguments: Sequence[Inferred], inference: Inference) -> None:
    for value, argument in zip(body.inputs, arguments, strict=True):
        value.meta.pop("facts", None)
        inference.assign(value, argument)
    inference.infer_afresh(body)


def _invariants(
    body: ir.Graph,
    states: list[Inferred],
    around: tuple[list[Inferred], list[Inferred]],
    updates: Sequence[ir.Value],
    inference: Inference,
) -> list[Inferred]:
    """What holds for the states in every iteration: assume the first, and widen until stable."""
    while True:
        _enter(body, [*around[0], *states, *around[1]], inference)
        widened = [_common(state, _known(v)) for state, v in zip(states, updates, strict=False)]
        if widened == states:
            return states
        states = widened


def _stacked(step: Inferred, count: Int | None, axis: int = 0) -> Inferred:
    if step.dims is None:
        return step
    dims = list(step.dims)
    dims.insert(front_axes([axis], len(dims) + 1)[0], count)
    return Inferred(step.dtype, dims)


@infers("If")
def branch(node: ir.Node, inference: Inference) -> list[Inferred]:
    sides = []
    for body in (param(node, "then_branch"), param(node, "else_branch")):
        inference.infer_afresh(body)
        sides.append([_seen_outside(value, body, inference) for value in body.outputs])
    return [_common(a, b) for a, b in zip(*sides, strict=True)]


@infers("Loop")
def loop(node: ir.Node, inference: Inference) -> list[Inferred]:
    body: ir.Graph = param(node, "body")
    counters = [
        # The runtime gives these the rank that the body declares, 0 or 1.
        Inferred(dtype, None if value.shape is None else [1] * value.shape.rank())
        for value, dtype in zip(body.inputs, (ir.DataType.INT64, ir.DataType.BOOL), strict=False)
    ]
    initial = [_known(value) for value in node.inputs[2:] if value is not None]
    states = _invariants(body, initial, (counters, []), body.outputs[1:], inference)
    steps = [_seen_outside(value, body, inference) for value in body.outputs[1 + len(states) :]]
    return [*states, *(_stacked(step, None) for step in steps)]


@infers("Scan")
def scan(node: ir.Node, inference: Inference) -> list[Inferred]:
    if opset_of(node) < 9:
        raise NotKnown
    body: ir.Graph = param(node, "body")
    count, given = param(node, "num_scan_inputs"), operands(node)
    slices, length = [], None
    for value, axis in zip(
        given[-count:], param(node, "scan_input_axes", [0] * count), strict=True
    ):
        dims = None if facts(value).shape is None else list(shape(value))
        length = length if dims is None else dims.pop(axis)
        slices.append(Inferred(facts(value).dtype, dims))
    initial = [_known(value) for value in given[:-count]]
    states = _invariants(body, initial, ([], slices), body.outputs, inference)
    steps = [_seen_outside(value, body, inference) for value in body.outputs[len(states) :]]
    axes = param(node, "scan_output_axes", [0] * len(steps))
    return [*states, *(_stacked(s, length, axis) for s, axis in zip(steps, axes, strict=True))]


@infers("ConcatFromSequence")
def joined_sequence(node: ir.Node, _: Inference) -> Inferred:
    """Static sizes only: a symbol from a loop's body may differ from one element to the next."""
    elements = [
        Inferred(dtype, dims and [dim if isinstance(dim, int) else None for dim in dims])
        for dtype, dims, _ in map(_known, _elements_of(operand(node, 0)))
    ]
    if not elements:
        raise NotKnown
    element, axis = reduce(_common, elements), param(node, "axis")
    if param(node, "new_axis") or element.dims is None:
        return _stacked(element, None, axis)
    dims = list(element.dims)
    dims[axis] = None
    return Inferred(element.dtype, dims)


def _elements_of(sequence: ir.Value, earlier: ir.Value | None = None) -> list[ir.Value]:
    """Every tensor that may be in the sequence, beyond those of the one that it grew from."""
    found: list[ir.Value] = []
    while sequence is not earlier:
        if (node := sequence.producer()) is None:
            raise NotKnown
        match kind(node):
            case "SequenceEmpty" | "SequenceConstruct":
                return found + operands(node)
            case "SequenceInsert":
                found.append(operand(node, 1))
                sequence = operand(node, 0)
            case "Loop":
                state, body = node.outputs.index(sequence), param(node, "body")
                found += _elements_of(body.outputs[1 + state], body.inputs[2 + state])
                sequence = operand(node, 2 + state)
            case _:
                raise NotKnown
    return found
