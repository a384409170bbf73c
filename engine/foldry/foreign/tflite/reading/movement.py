"""Operators that move elements about."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from foldry.foreign.tflite.reading.operands import Operands, reads
from foldry.foreign.tflite.schema import listed
from foldry.foreign.tflite.vocabulary import CHANNELS_FIRST
from foldry.foreign.translation import known
from foldry.graph.parameters import END


@reads("RESHAPE")
def reshape(x: Operands) -> ir.Value:
    if x.has(1) and x.rank(1) == 1:
        literal_zeros = 1 in x.wired or 0 in x.integers(1)
        return x.op("Reshape", x[0], x.indices(1), allowzero=1 if literal_zeros else None)
    known(1 not in x.wired)  # Its rank may only be undeclared.
    dims = listed(x.option("newShape", None))
    return x.op("Reshape", x[0], [] if dims == [0] else dims)


@reads("SQUEEZE")
def squeeze(x: Operands) -> ir.Value:
    return x.op("Squeeze", x[0], listed(x.option("squeezeDims", None)) or None)


@reads("EXPAND_DIMS")
def expand_dims(x: Operands) -> ir.Value:
    return x.op("Unsqueeze", x[0], x.integers(1))


@reads("TRANSPOSE")
def transpose(x: Operands) -> ir.Value:
    return x.op("Transpose", x[0], perm=[axis % x.rank() for axis in x.integers(1)])


@reads("SHAPE")
def shape(x: Operands) -> ir.Value:
    return x.op("Cast", x.op("Shape", x[0]), to=x.dtype)


@reads("CONCATENATION")
def concatenation(x: Operands) -> ir.Value:
    return x.activated(x.op("Concat", *x.all(), axis=x.option("axis")))


@reads("PACK")
def pack(x: Operands) -> ir.Value:
    axis = x.option("axis")
    return x.op("Concat", *(x.op("Unsqueeze", each, [axis]) for each in x.all()), axis=axis)


@reads("UNPACK")
def unpack(x: Operands) -> list[ir.Value]:
    axis, count = x.option("axis"), len(x.source.outputs)
    parts = x.t.multi_op("Split", count, x[0], axis=axis, num_outputs=count)
    return [x.op("Squeeze", part, [axis]) for part in parts]


@reads("SPLIT")
def split(x: Operands) -> Sequence[ir.Value]:
    count = len(x.source.outputs)
    return x.t.multi_op("Split", count, x[1], axis=x.integers(0)[0], num_outputs=count)


@reads("SPLIT_V")
def uneven_split(x: Operands) -> Sequence[ir.Value]:
    sizes, [axis] = x.integers(1), x.integers(2)
    if -1 in sizes:
        known(extent := x.dims()[axis])
        sizes[sizes.index(-1)] = (extent or 0) - sum(sizes) - 1
    return x.t.multi_op("Split", len(sizes), x[0], sizes, axis=axis)


@reads("SLICE")
def slice_by_size(x: Operands) -> ir.Value:
    if not x.wired.keys() & {1, 2}:
        pairs = zip(x.integers(1), x.integers(2), strict=True)
        return x.op("Slice", x[0], x.integers(1), [END if n < 0 else at + n for at, n in pairs])
    starts, sizes = x.indices(1), x.indices(2)
    to_the_end = x.op("Less", sizes, [0])
    return x.op("Slice", x[0], starts, x.op("Where", to_the_end, [END], x.op("Add", starts, sizes)))


@reads("STRIDED_SLICE")
def strided_slice(x: Operands) -> ir.Value:
    known(not x.option("offset"))
    strides = x.integers(3)

    def marked(mask: str) -> list[int]:
        return [n for n in range(len(strides)) if x.option(mask) >> n & 1]

    ellipsis = marked("ellipsisMask")
    added = [n for n in marked("newAxisMask") if n not in ellipsis]
    entries = [n for n in range(len(strides)) if n not in (*ellipsis, *added)]
    dropped = [n for n in marked("shrinkAxisMask") if n in entries]
    # With the new axes in place, each entry has an axis of its own.
    skipped = x.rank() - len(entries) - 1
    axes = [n + skipped * any(at < n for at in ellipsis) for n in range(len(strides))]
    value = x.op("Unsqueeze", x[0], [axes[n] for n in added]) if added else x[0]
    steps = [1 if n in dropped else strides[n] for n in entries]
    open_starts = {n: 0 if strides[n] > 0 else -1 for n in marked("beginMask")}
    open_ends = {n: END if strides[n] > 0 else -END for n in marked("endMask")}
    starts = _bounds(x, 1, entries, open_starts)
    ends = _bounds(x, 2, entries, open_ends)
    if dropped and isinstance(starts, list) and isinstance(ends, list):
        for at in map(entries.index, dropped):
            ends[at] = starts[at] + 1 or END
    elif dropped:
        following = x.op("Add", starts, [1])
        following = x.op("Where", x.op("Equal", following, [0]), [END], following)
        ends = x.op("Where", np.isin(entries, dropped), following, ends)
    if entries:
        value = x.op("Slice", value, starts, ends, [axes[n] for n in entries], steps)
    return x.op("Squeeze", value, [axes[n] for n in dropped]) if dropped else value


def _bounds(
    x: Operands, position: int, entries: list[int], masked: dict[int, int]
) -> list[int] | ir.Value:
    if position not in x.wired:
        return [masked.get(n, x.integers(position)[n]) for n in entries]
    given = x.indices(position)
    if x.dims(position) != [len(entries)]:
        given = x.op("Gather", given, entries)
    if masked.keys().isdisjoint(entries):
        return given
    return x.op("Where", np.isin(entries, [*masked]), [masked.get(n, 0) for n in entries], given)


@reads("REVERSE_V2")
def reverse(x: Operands) -> ir.Value:
    count = len(axes := x.integers(1))
    return x.op("Slice", x[0], [-1] * count, [-END] * count, axes, [-1] * count)


@reads("GATHER")
def gather(x: Operands) -> ir.Value:
    if shared := x.option("batchDims"):
        known(x.option("axis") % x.rank() == shared)
        return x.op("GatherND", x[0], x.op("Unsqueeze", x.indices(1), [-1]), batch_dims=shared)
    return x.op("Gather", x[0], x[1], axis=x.option("axis"))


@reads("EMBEDDING_LOOKUP", sealed=True)
def embedding_lookup(x: Operands) -> ir.Value:
    return x.op("Gather", x[1], x[0])


@reads("GATHER_ND", sealed=True)
def gather_nd(x: Operands) -> ir.Value:
    return x.op("GatherND", x[0], x.indices(1))


@reads("DYNAMIC_UPDATE_SLICE", sealed=True)
def update_row(x: Operands) -> ir.Value:
    """Only as a loop fills its list of steps: one whole row."""
    known(x.dims(1) == [1, *x.dims()[1:]] and None not in x.dims(1))
    row = x.op("Max", x.op("Gather", x.indices(2), [0]), [0])
    return x.op("ScatterND", x[0], x.op("Reshape", row, [1, 1]), x[1])


@reads("PAD", "PADV2")
def pad(x: Operands) -> ir.Value:
    fill = [x.array(2).reshape(())] if x.has(2) else []
    if x.adjoins_a_layer():
        amounts = x.array(1)[list(CHANNELS_FIRST)].T.ravel().tolist()
        return x.channels_last(x.op("Pad", x.image(), amounts, *fill))
    return x.op("Pad", x[0], x.array(1).T.ravel().tolist(), *fill)


@reads("MIRROR_PAD", sealed=True)
def mirror_pad(x: Operands) -> ir.Value:
    repeats_edge = x.option("mode")
    known(not repeats_edge or max(x.integers(1)) <= 1)
    mode = "edge" if repeats_edge else "reflect"
    return x.op("Pad", x[0], x.array(1).T.ravel().tolist(), mode=mode)


@reads("TILE")
def tile(x: Operands) -> ir.Value:
    return x.op("Tile", x[0], x.indices(1))


@reads("BROADCAST_TO")
def broadcast_to(x: Operands) -> ir.Value:
    return x.op("Expand", x[0], x.indices(1))


@reads("FILL")
def fill(x: Operands) -> ir.Value:
    return x.op("Expand", x[1], x.indices(0))


@reads("RANGE", sealed=True)
def progression(x: Operands) -> ir.Value:
    return x.op("Range", *x.all())


@reads("ONE_HOT", sealed=True)
def one_hot(x: Operands) -> ir.Value:
    axis = x.option("axis") % (x.rank() + 1)
    classes = x.op("Range", np.int64(0), x.op("Reshape", x.indices(1), []), np.int64(1))
    classes = x.op("Reshape", classes, [-1] + [1] * (x.rank() - axis))
    return x.op(
        "Where", x.op("Equal", x.op("Unsqueeze", x.indices(0), [axis]), classes), x[2], x[3]
    )
