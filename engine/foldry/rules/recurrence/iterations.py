"""A Loop or a Scan, in one form."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import onnx_ir as ir

from foldry.algebra import Int
from foldry.graph.facts import NotKnown, front_axes, operands, param, rank, shape
from foldry.graph.operators import opset_of
from foldry.rewriting import Builder, require
from foldry.rules.recurrence.counting import ITERATION, Counters, progression, trip_count
from foldry.rules.recurrence.frames import Frame, frame_at, frame_of, unreshaped


class Carried(NamedTuple):
    initial: ir.Value
    variable: ir.Value
    updated: ir.Value
    final: ir.Value


class Collected(NamedTuple):
    each: ir.Value
    result: ir.Value
    axis: int = 0
    backwards: bool = False


@dataclass
class Iterations:
    body: ir.Graph
    count: Int
    carried: list[Carried]
    collected: list[Collected]
    counters: Counters
    scanned: dict[ir.Value, Frame] = field(default_factory=dict)

    def is_outside(self, value: ir.Value) -> bool:
        return value.graph is not self.body

    def locate(self, value: ir.Value) -> Frame | None:
        """The frame of an outer tensor that the value is in each iteration."""
        if frame := self.scanned.get(unreshaped(value)):
            return frame
        frame = frame_of(value, self.counters.integers)
        if frame is None or not self.is_outside(frame.sequence):
            return None
        with suppress(NotKnown):
            return frame if progression(frame.position)[1] else None
        return None


def of_loop(g: Builder, node: ir.Node, body: ir.Graph) -> Iterations:
    initial = [value for value in node.inputs[2:] if value is not None]
    carried = list(map(Carried, initial, body.inputs[2:], body.outputs[1:], node.outputs))
    counters = Counters({body.inputs[0]: ITERATION})
    for state in carried:
        counters.adopt(state.variable, state.initial, state.updated)
    kept = len(carried)
    collected = list(map(Collected, body.outputs[1 + kept :], node.outputs[kept:]))
    return Iterations(body, trip_count(g, node, body, counters), carried, collected, counters)


def of_scan(node: ir.Node, body: ir.Graph) -> Iterations:
    require(opset_of(node) >= 9, "before opset 9, Scan has a batch axis of its own; use --opset")
    given = operands(node)
    kept = len(given) - param(node, "num_scan_inputs")

    def each(name: str, count: int) -> list[int]:
        return list(param(node, name) or [0] * count)

    scanned = {}
    for whole, variable, axis, backwards in zip(
        given[kept:],
        body.inputs[kept:],
        each("scan_input_axes", len(given)),
        each("scan_input_directions", len(given)),
        strict=False,
    ):
        count = shape(whole)[axis]
        position = count - 1 - ITERATION if backwards else ITERATION
        scanned[variable] = frame_at(whole, front_axes(axis, rank(whole))[0], position)
    collected = [
        Collected(value, result, front_axes(axis, rank(value) + 1)[0], bool(backwards))
        for value, result, axis, backwards in zip(
            body.outputs[kept:],
            node.outputs[kept:],
            each("scan_output_axes", len(node.outputs)),
            each("scan_output_directions", len(node.outputs)),
            strict=False,
        )
    ]
    carried = list(map(Carried, given[:kept], body.inputs, body.outputs, node.outputs))
    counters = Counters({})
    for state in carried:
        counters.adopt(state.variable, state.initial, state.updated)
    return Iterations(body, count, carried, collected, counters, scanned)
