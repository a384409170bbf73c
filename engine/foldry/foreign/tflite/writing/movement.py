"""Operators that move elements about."""

import numpy as np
import onnx_ir as ir

from foldry.algebra import at_most
from foldry.foreign.tflite.writing.draft import writable
from foldry.foreign.tflite.writing.layouts import Layouts, is_spellable, writes
from foldry.graph.facts import (
    axis_of,
    constant,
    dtype,
    elements,
    front_axes,
    is_literal,
    operand,
    operands,
    optional_operand,
    param,
    rank,
    shape,
    splat,
    static,
)
from foldry.graph.operators import RESHAPES
from foldry.graph.parameters import Cut, cuts, padding, permutation

_LARGEST = 2**31 - 1


@writes("Identity")
def identity(node: ir.Node, w: Layouts) -> None:
    w.views[node.outputs[0]] = w.view(operand(node, 0))


@writes("Transpose")
def transpose(node: ir.Node, w: Layouts) -> None:
    view = w.view(operand(node, 0))
    perm = tuple(view.perm[axis] for axis in permutation(node))
    w.views[node.outputs[0]] = view._replace(perm=perm)


@writes(*RESHAPES)
def reshape(node: ir.Node, w: Layouts) -> None:
    value, result, draft = operand(node, 0), node.outputs[0], w.draft
    if is_spellable(shape(result)):
        w.reshape(result, w.elements(value))
    elif node.op_type == "Squeeze":
        axes = param(node, "axes", [])
        draft.add("SQUEEZE", [w.tensor(value)], [w.result(result)], "Squeeze", squeezeDims=axes)
    elif node.op_type == "Unsqueeze":
        tensor, dims = w.tensor(value), list(shape(value))
        for axis in sorted(front_axes(param(node, "axes"), rank(result))):
            dims.insert(axis, 1)
            inputs = [tensor, draft.integers(axis)]
            tensor = draft.add("EXPAND_DIMS", inputs, [draft.like(tensor, dims)])
        w.place(result, tensor)
    else:
        target = operand(node, 1)
        copies = not param(node, "allowzero") and not all(
            size is not None and size != 0 for size in elements(target).flat
        )
        writable(not copies, "RESHAPE cannot copy a dimension")
        draft.add("RESHAPE", [w.elements(value), w.sizes(target)], [w.result(result)])


@writes("Shape")
def shape_of(node: ir.Node, w: Layouts) -> None:
    value, result, draft = operand(node, 0), node.outputs[0], w.draft
    view = w.view(value)
    tensor = w.reshaped(view.tensor, view.dims)
    sizes = draft.tensor(ir.DataType.INT64, [rank(value)])
    draft.add("SHAPE", [tensor], [sizes], "Shape", outType=draft.tensors[sizes].type)
    axes = view.perm[param(node, "start") : param(node, "end")]
    if axes == tuple(range(rank(value))):
        w.place(result, sizes)
    else:
        draft.add("GATHER", [sizes, draft.integers(axes)], [w.result(result)], "Gather")


@writes("Concat")
def concatenation(node: ir.Node, w: Layouts) -> None:
    result = node.outputs[0]
    order = w.order(operands(node), rank(result))
    inputs = [w.tensor(value, order) for value in operands(node)]
    axis = order.index(axis_of(node, len(order)))
    w.draft.add("CONCATENATION", inputs, [w.result(result, order)], "Concatenation", axis=axis)


@writes("Split")
def split(node: ir.Node, w: Layouts) -> None:
    value, draft = operand(node, 0), w.draft
    order, axis = w.order([value], rank(value)), axis_of(node, rank(value))
    whole, at = w.tensor(value, order), draft.integers(order.index(axis))
    sizes = [shape(part)[axis] for part in node.outputs]
    parts = [w.result(part, order) for part in node.outputs]
    if len(set(sizes)) == 1:
        draft.add("SPLIT", [at, whole], parts, "Split", numSplits=len(parts))
    else:
        inputs = [whole, draft.integers([*map(static, sizes)]), at]
        draft.add("SPLIT_V", inputs, parts, "SplitV", numSplits=len(parts))


@writes("Slice")
def strided_slice(node: ir.Node, w: Layouts) -> None:
    value, result, draft = operand(node, 0), node.outputs[0], w.draft
    writable(rank(value) <= 5, "STRIDED_SLICE takes at most 5 axes")
    by_axis, order = cuts(node), w.order([value], rank(value))
    if all(is_literal(operand(node, n)) for n in (1, 2)):
        whole = [by_axis.get(axis, Cut(0, _LARGEST, 1)) for axis in order]
        starts, ends, steps = np.clip(np.array(whole, np.int64), -_LARGEST, _LARGEST).T
        open_ends = sum(1 << n for n, end in enumerate(ends) if end * np.sign(steps[n]) == _LARGEST)
        ends[abs(ends) == _LARGEST] = 0
        bounds = [draft.integers(each) for each in (starts, ends, steps)]
    else:
        order, open_ends = list(range(rank(value))), 0
        writable([*by_axis] == order, "STRIDED_SLICE takes bounds for all axes")
        steps = [cut.step for cut in by_axis.values()]
        bounds = [*(_saturated(w, operand(node, n)) for n in (1, 2)), draft.integers(steps)]
    inputs, version = [w.tensor(value, order), *bounds], 4 if len(order) > 4 else 1
    outputs = [w.result(result, order)]
    draft.add("STRIDED_SLICE", inputs, outputs, "StridedSlice", version, endMask=open_ends)


def _saturated(w: Layouts, bounds: ir.Value) -> int:
    """Bounds as int32, where the largest int64 must not wrap around."""
    if is_literal(bounds):
        return w.sizes(bounds)
    tensor, draft = w.tensor(bounds), w.draft
    for kind, limit in (("MINIMUM", _LARGEST), ("MAXIMUM", -_LARGEST)):
        inputs = [tensor, draft.constant(np.array(limit, dtype(bounds).numpy()))]
        tensor = draft.add(kind, inputs, [draft.like(tensor, shape(bounds))])
    return draft.add("CAST", [tensor], [draft.tensor(ir.DataType.INT32, shape(bounds))])


@writes("Gather")
def gather(node: ir.Node, w: Layouts) -> None:
    value, indices = operand(node, 0), operand(node, 1)
    axis = axis_of(node, rank(value))
    if is_literal(indices):
        array = constant(indices)
        if (array < 0).any():
            array = np.where(array < 0, array + static(shape(value)[axis]), array)
        positions = w.draft.integers(array)
    else:
        positions = w.tensor(indices)
    inputs = [w.tensor(value), positions]
    w.draft.add("GATHER", inputs, [w.result(node.outputs[0])], "Gather", axis=axis)


@writes("Pad")
def pad(node: ir.Node, w: Layouts) -> None:
    value, fill = operand(node, 0), optional_operand(node, 2)
    order = w.order([value], rank(value))
    amounts = [[*map(static, padding(node)[axis])] for axis in order]
    writable(param(node, "mode") == "constant" and np.min(amounts) >= 0, "PAD only adds a constant")
    inputs = [w.tensor(value, order), w.draft.integers(amounts)]
    if fill is not None and any(splat(fill).tobytes()):
        inputs.append(w.tensor(fill))
    kind, options = ("PADV2", "PadV2") if len(inputs) > 2 else ("PAD", "Pad")
    w.draft.add(kind, inputs, [w.result(node.outputs[0], order)], options)


@writes("Tile")
def tile(node: ir.Node, w: Layouts) -> None:
    inputs = [w.tensor(operand(node, 0)), w.sizes(operand(node, 1))]
    w.draft.add("TILE", inputs, [w.result(node.outputs[0])])


@writes("Expand", "ConstantOfShape")
def spread(node: ir.Node, w: Layouts) -> None:
    result, target, draft = node.outputs[0], operands(node)[-1], w.draft
    is_static = all(isinstance(dim, int) for dim in shape(result))
    sizes = draft.integers(shape(result)) if is_static else w.sizes(target)
    if node.op_type == "ConstantOfShape":
        draft.add("FILL", [sizes, draft.constant(splat(result))], [w.result(result)])
    elif not rank(value := operand(node, 0)):
        draft.add("FILL", [sizes, w.tensor(value)], [w.result(result)])
    else:
        # Expand keeps a dimension for which the target has 1, and BROADCAST_TO does not.
        wanted = list(elements(target).flat)
        pairs = zip(reversed(shape(value)), reversed(wanted), strict=False)
        covered = all(own in (1, size) or (size and at_most(2, size)) for own, size in pairs)
        writable(is_static or (covered and len(wanted) == rank(result)), "the target is partial")
        draft.add("BROADCAST_TO", [w.tensor(value), sizes], [w.result(result)], version=2)
