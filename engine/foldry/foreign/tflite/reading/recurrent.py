"""Operators that hold a whole recurrence."""

import numpy as np
import onnx_ir as ir

from foldry.foreign.tflite.reading.operands import Operands, reads, understood


@reads("GRU", sealed=True)
def gru(x: Operands) -> ir.Value:
    """Circle's GRU. Time comes first whatever its options say, as in Samsung ONE."""
    understood(x.rank() == 3 and not x.option("fusedActivationFunction"))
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
