"""Lists and buffers of frames, as tensors, so that the steps' shapes and order can be seen."""

import onnx_ir as ir

from foldry.graph.facts import axis_of, operand, param, rank, scalar, shape
from foldry.rewriting import Builder, expect, is_private, made_by, producer, rule

_SCATTERS = ("ScatterElements", "ScatterND")


@rule("recurrence.listed-frames", ("SequenceAt", "SequenceLength"))
def listed_frames(node: ir.Node, g: Builder) -> ir.Value:
    """A tensor that is split into a list of frames is indexed directly."""
    split = producer(node.inputs[0], "SplitToSequence")
    whole, size = operand(split, 0), param(split, "split")
    expect(size in (None, 1))
    axis = axis_of(split, rank(whole))
    if node.op_type == "SequenceLength":
        return g.op("Gather", g.op("Shape", whole), axis)
    # Given a size, the standard ignores `keepdims`. The runtime heeds it, as exporters expect.
    index = g.reshape(operand(node, 1), [1] if param(split, "keepdims") else [])
    return g.op("Gather", whole, index, axis=axis)


@rule("recurrence.filled-buffer", _SCATTERS)
def filled_buffer(node: ir.Node, g: Builder) -> ir.Value:
    """A buffer of which every row is written in turn is the concatenation of those rows."""
    result = node.outputs[0]
    expect(not (is_private(result) and result.consumers()[0].op_type in _SCATTERS))
    count, *dims = shape(result)
    written: dict[int, ir.Value] = {}
    write: ir.Node | None = node
    while write is not None and len(written) != count:
        position, row = operand(write, 1), operand(write, 2)
        expect(param(write, "reduction", "none") == "none" and not param(write, "axis"))
        expect(shape(row) == (1, *dims))
        expect(shape(position) == ((1, 1) if write.op_type == "ScatterND" else shape(row)))
        written.setdefault(scalar(position), row)
        buffer = operand(write, 0)
        write = made_by(buffer, *_SCATTERS) if is_private(buffer) else None
    expect(0 < len(written) == count and written.keys() == set(range(len(written))))
    return g.op("Concat", *(written[position] for position in sorted(written)), axis=0)
