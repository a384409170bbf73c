"""Operators that hold a whole recurrence."""

import math

import numpy as np
import onnx_ir as ir

from foldry.foreign.tflite.reading.operands import Operands, reads
from foldry.foreign.translation import known

_TANH = 4
_PEEPHOLES_PROJECTION_AND_NORMS = (9, 10, 11, 16, 17, 20, 21, 22, 23)


@reads("GRU", sealed=True)
def gru(x: Operands) -> ir.Value:
    """Circle's GRU. Time comes first whatever its options say, as in Samsung ONE."""
    known(x.rank() == 3 and not x.option("fusedActivationFunction"))
    units, size = x.array(3).shape
    biases = [x.array(n).ravel() if x.has(n) else np.zeros(units, np.float32) for n in (2, 4)]
    steps, last = x.t.multi_op(
        "GRU",
        2,
        x[0],
        x.array(1)[None],
        x.array(3)[None],
        np.concatenate(biases)[None],
        None,
        x.op("Reshape", x[5], [1, -1, size]),
        hidden_size=size,
        linear_before_reset=1,
    )
    if x.option("returnSequences"):
        return x.op("Squeeze", steps, [1])
    return x.op("Reshape", last, [dim or -1 for dim in x.source.outputs[0].dims])


@reads("UNIDIRECTIONAL_SEQUENCE_LSTM", sealed=True)
def lstm(x: Operands) -> ir.Value:
    """The first run, whose state is zero. It is a Scan, as ONNX's LSTM cannot clip its memory."""
    known(x.rank() == 3 and x.option("fusedActivationFunction") == _TANH)
    known(not any(map(x.has, _PEEPHOLES_PROJECTION_AND_NORMS)))
    own, recurrent, bias = (
        np.concatenate([x.array(at + n) for n in range(4)]) for at in (1, 5, 12)
    )
    time, clip, frames = 0 if x.option("timeMajor") else 1, x.option("cellClip"), x[0]

    def step(state: ir.Value, memory: ir.Value, frame: ir.Value) -> list[ir.Value]:
        shares = x.op("Gemm", frame, own, bias, transB=1), x.op("Gemm", state, recurrent, transB=1)
        gates = x.t.multi_op("Split", 4, x.op("Add", *shares), axis=1, num_outputs=4)
        admit, keep, show = (x.op("Sigmoid", gates[n]) for n in (0, 1, 3))
        news = x.op("Mul", admit, x.op("Tanh", gates[2]))
        memory = x.op("Add", x.op("Mul", keep, memory), news)
        # A step adds at most one to the memory.
        if 0 < clip < (x.dims()[time] or math.inf):
            memory = x.op("Clip", memory, x.number(-clip), x.number(clip))
        state = x.op("Mul", show, x.op("Tanh", memory))
        state.type = memory.type = ir.TensorType(x.dtype)
        return [state, memory, state]

    batch = x.op("Shape", frames, start=1 - time, end=2 - time)
    zeros = x.op("Expand", x.number(0), x.op("Concat", batch, [len(bias) // 4], axis=0))
    body = x.t.body([x.t.value("", x.dtype, [None, None]) for _ in range(3)], step)
    axes = {"scan_input_axes": [time], "scan_output_axes": [time]}
    return x.t.multi_op("Scan", 3, zeros, zeros, frames, body=body, num_scan_inputs=1, **axes)[2]
