"""Circle's GRU, as Samsung ONE defines it.

The operands are the frames [time, 1, features], their weights and bias, the state's weights and
bias, and the initial state [1, units]. The gates are in ONNX's order: update, reset, candidate.
"""

import numpy as np
import onnx_ir as ir

from foldry.foreign.tflite.schema import CIRCLE
from foldry.foreign.tflite.writing.draft import Draft, writable
from foldry.foreign.tflite.writing.layouts import Layouts, writes
from foldry.graph.facts import (
    constant,
    is_constant,
    operand,
    optional_operand,
    param,
    shape,
    static,
)
from foldry.graph.usage import is_read

_MOST_ROWS = 32
_ACTIVATIONS = ["Sigmoid", "Tanh"]


def _require_expressible(node: ir.Node, draft: Draft) -> None:
    writable(node.op_type == "GRU", f"the cell is an {node.op_type}, and only a GRU is fused")
    writable(
        param(node, "activations", _ACTIVATIONS) == _ACTIVATIONS,
        "Circle's GRU has no other activations than sigmoid and tanh",
    )
    writable(
        param(node, "linear_before_reset"),
        "the reset gate acts before the product, and in Circle's GRU after it",
    )
    dims = shape(operand(node, 0))
    writable(all(isinstance(dim, int) for dim in dims), "Circle's GRU takes only fixed sizes")
    writable(
        static(dims[1]) <= _MOST_ROWS,
        f"Circle's GRU takes one sequence, and the batch has more than {_MOST_ROWS}",
    )
    writable(draft.schema is CIRCLE, "TFLite has no GRU operator; use --to circle or --to onnx")


@writes("GRU", "LSTM", "RNN")
def gru(node: ir.Node, w: Layouts) -> None:
    draft = w.draft
    _require_expressible(node, draft)
    (count, batch, _), size = map(static, shape(operand(node, 0))), param(node, "hidden_size")
    (steps, last), bias = node.outputs, optional_operand(node, 3)
    own, recurrent = (draft.constant(constant(operand(node, n))[0]) for n in (1, 2))
    biases = [*map(draft.constant, constant(bias).reshape(2, -1))] if bias else [-1, -1]
    length = count if is_read(steps) else 1
    rows = []
    frames = _rows(draft, w.tensor(operand(node, 0)), batch, axis=1)
    for row, state in zip(frames, _states(node, w, batch, size), strict=True):
        inputs = [row, own, biases[0], recurrent, biases[1], state]
        rows.append(result := draft.like(row, [length, 1, size]))
        draft.add("GRU", inputs, [result], "GRU", returnSequences=is_read(steps), timeMajor=True)
    if batch > 1:
        result = draft.like(result, [length, batch, size])
        draft.add("CONCATENATION", rows, [result], "Concatenation", axis=1)
    if is_read(steps):
        w.reshape(steps, result)
        inputs = [result, draft.integers([count - 1, 0, 0]), draft.integers([1, batch, size])]
        result = draft.add("SLICE", inputs, [draft.like(result, [1, batch, size])], "Slice")
    w.reshape(last, result)


def _states(node: ir.Node, w: Layouts, batch: int, size: int) -> list[int]:
    initial = optional_operand(node, 5)
    if initial is None or is_constant(initial):
        array = constant(initial) if initial else np.zeros(batch * size, np.float32)
        return [*map(w.draft.constant, array.reshape(batch, 1, size))]
    return _rows(w.draft, w.reshaped(w.elements(initial), [batch, size]), batch, axis=0)


def _rows(draft: Draft, whole: int, batch: int, axis: int) -> list[int]:
    """ONE's kernel computes one sequence, so each item of a batch gets an operator of its own."""
    if batch == 1:
        return [whole]
    dims = [1 if n == axis else dim for n, dim in enumerate(draft.shapes[whole] or ())]
    rows = [draft.like(whole, dims) for _ in range(batch)]
    draft.add("SPLIT", [draft.integers(axis), whole], rows, "Split", numSplits=batch)
    return rows
