"""Writes the GRU, LSTM or RNN operator."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from foldry.algebra import Int, at_most, floordiv
from foldry.graph.facts import NotKnown, splat
from foldry.rewriting import Builder, require
from foldry.rules.recurrence.cell import Cell, dims_of
from foldry.rules.recurrence.matrices import rows


class Results(NamedTuple):
    steps: ir.Value
    """The state after each step: time, batch, width."""
    finals: list[ir.Value]
    """The last state and an LSTM's last memory, each with a leading axis of one."""


def recur(
    g: Builder, cell: Cell, count: Int, inputs: Sequence[ir.Value], initial: Sequence[ir.Value]
) -> Results:
    """Run the cell on `count` frames of each input, from the initial state and memory."""
    step, weights, batch = cell.step, cell.weights, rows(cell.step.result)
    require(
        len(weights.bias) == len(weights.recurrent_bias) == 1, "the bias varies across the batch"
    )
    require(count != 0 and batch != 0, "there is nothing to compute")
    require(
        g.opset >= 11 or (at_most(1, count) and at_most(1, batch)),
        "a batch or a sequence of any size needs opset 11; use --opset",
    )
    parts = [
        g.reshape(frames, [count, batch, dims_of(source)[-1]])
        for frames, source in zip(inputs, cell.inputs, strict=True)
    ]
    frames = parts[0] if len(parts) == 1 else g.op("Concat", *parts, axis=2)
    starts = [g.reshape(value, [1, batch, cell.size]) for value in initial]
    biases = np.hstack([weights.bias, weights.recurrent_bias])
    parameters = [a.parameters for a in step.activations if a.parameters]
    steps, *finals = g.multi_op(
        step.op_type,
        1 + len(initial),
        _never_empty(g, frames, count, batch),
        *(np.ascontiguousarray(matrix.T[None]) for matrix in (weights.input, weights.recurrent)),
        biases if biases.any() else None,
        None,
        *(
            None if _is_zero(given) else _never_empty(g, start, 1, batch)
            for given, start in zip(initial, starts, strict=True)
        ),
        hidden_size=cell.size,
        activations=[activation.name for activation in step.activations],
        activation_alpha=[alpha for alpha, _ in parameters] or None,
        activation_beta=[beta for _, beta in parameters] or None,
        linear_before_reset=1 if step.linear_before_reset else None,
    )
    finals = [_trimmed(g, final, 1, batch) for final in finals]
    if not at_most(1, count):
        ran = g.op("Greater", [count], [0])
        finals = [g.op("Where", ran, *pair) for pair in zip(finals, starts, strict=True)]
    return Results(_trimmed(g, g.op("Squeeze", steps, axes=[1]), count, batch), finals)


def _is_zero(value: ir.Value) -> bool:
    with suppress(NotKnown):
        return not splat(value)
    return False


def _never_empty(g: Builder, value: ir.Value, *leading: Int) -> ir.Value:
    """Give an empty axis one element: ONNX Runtime aborts on an empty batch or sequence."""
    missing = [0 if at_most(1, dim) else floordiv(1, dim + 1) for dim in leading]
    return value if missing == [0, 0] else g.op("Pad", value, pads=[0, 0, 0, *missing, 0])


def _trimmed(g: Builder, value: ir.Value, *leading: Int) -> ir.Value:
    """Undo `_never_empty`."""
    ends = {axis: dim for axis, dim in enumerate(leading) if not at_most(1, dim)}
    if not ends:
        return value
    return g.op("Slice", value, starts=[0] * len(ends), ends=[*ends.values()], axes=[*ends])
