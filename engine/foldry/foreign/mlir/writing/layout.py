"""Operators that make, move or select elements."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import onnx_ir as ir

from foldry.foreign.mlir.document import Value
from foldry.foreign.mlir.reading.layout import PAD_MODES
from foldry.foreign.mlir.tensors import TORCH_CODES, Tensor
from foldry.foreign.mlir.writing.emitter import Emitter, type_of, writes
from foldry.foreign.mlir.writing.sizes import computed_sizes, extents
from foldry.graph.facts import (
    axis_of,
    constant,
    dtype,
    front_axes,
    is_constant,
    is_literal,
    operand,
    param,
    rank,
    shape,
    splat,
    static,
)
from foldry.graph.parameters import padding, permutation

_PAD_MODES = {onnx: torch for torch, onnx in PAD_MODES.items()}

writes("Shape")(computed_sizes)
writes("Transpose")(lambda e, node: e.same("permute", node, permutation(node)))
writes("Concat")(lambda e, n: e.op("cat", n.outputs[0], list(n.inputs), param(n, "axis")))
writes("Tile")(lambda e, node: e.same("repeat", node, [*e.integers(node.inputs[1])]))
writes("Trilu")(lambda e, n: e.same("triu" if param(n, "upper") else "tril", n, param(n, "k", 0)))


def _with(tensor: Tensor, axis: int, *dims: int | None) -> Tensor:
    """The type with these extents in place of one axis."""
    assert tensor.dims is not None
    return Tensor(tensor.dtype, (*tensor.dims[:axis], *dims, *tensor.dims[axis + 1 :]))


@writes("Reshape")
def reshape(e: Emitter, node: ir.Node) -> Value:
    dims = type_of(node.outputs[0]).dims
    if dims is not None and None not in dims:
        return e.same("view", node, list(dims))
    target = [*e.integers(node.inputs[1])]
    for axis, entry in enumerate(target):
        if isinstance(entry, int) and entry == 0 and not param(node, "allowzero"):
            target[axis] = extents(e, operand(node, 0))[axis]
    return e.same("view", node, target)


@writes("Squeeze Unsqueeze Flatten")
def regrouped(e: Emitter, node: ir.Node) -> Value:
    x, result = operand(node, 0), type_of(node.outputs[0])
    assert result.dims is not None
    if node.op_type == "Flatten" or None not in result.dims:
        return e.same("view", node, [-1 if dim is None else dim for dim in result.dims])
    current, dims = e.operand(x), list(type_of(x).dims or ())
    grows = node.op_type == "Unsqueeze"
    axes = front_axes(param(node, "axes"), len(result.dims) if grows else len(dims))
    for axis in sorted(axes, reverse=not grows):
        dims[axis : axis + (not grows)] = [1] * grows
        name = "unsqueeze" if grows else "squeeze.dim"
        current = e.op(name, Tensor(result.dtype, tuple(dims)), current, axis)
    return current


@writes("Expand")
def expand(e: Emitter, node: ir.Node) -> Any:
    x, result = operand(node, 0), node.outputs[0]
    if is_constant(result):
        return e.operand(constant(result))
    own, target = extents(e, x), [*e.integers(node.inputs[1])]
    target = [1] * (len(own) - len(target)) + target
    for axis, extent in enumerate(own, len(target) - len(own)):
        if (isinstance(target[axis], int) and target[axis] == 1) or (
            isinstance(extent, int) and extent != 1
        ):
            target[axis] = extent
    return e.same("broadcast_to", node, target)


@writes("ConstantOfShape")
def filled(e: Emitter, node: ir.Node) -> Value:
    result = node.outputs[0]
    if is_constant(result):
        return e.operand(constant(result))
    target = [*e.integers(node.inputs[0])]
    return e.op("broadcast_to", result, np.asarray(splat(result)), target)


@writes("Range", only=lambda node: dtype(node.outputs[0]).is_integer())
def counted(e: Emitter, node: ir.Node) -> Value:
    bounds, code = [e.integers(v).item() for v in node.inputs], TORCH_CODES[dtype(node.outputs[0])]
    return e.op("arange.start_step", node.outputs[0], *bounds, code, None, None, None)


def _goes_forward_or_flips(node: ir.Node) -> bool:
    steps = param(node, "steps", [])
    if all(step > 0 for step in steps):
        return True
    whole = shape(operand(node, 0)) == shape(node.outputs[0])
    return whole and set(steps) == {-1}


@writes("Slice", only=_goes_forward_or_flips)
def sliced(e: Emitter, node: ir.Node) -> Value:
    x, wanted = operand(node, 0), type_of(node.outputs[0]).dims
    starts, ends = (e.integers(value).ravel() for value in node.inputs[1:3])
    axes = front_axes(param(node, "axes", list(range(len(starts)))), rank(x))
    steps = param(node, "steps", [1] * len(starts))
    if -1 in steps:
        return e.same("flip", node, axes)
    assert wanted is not None
    current, tensor = e.operand(x), type_of(x)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        tensor = _with(tensor, axis, wanted[axis])
        current = e.op("slice.Tensor", tensor, current, axis, start, end, step)
    return current


@writes("Split")
def split(e: Emitter, node: ir.Node) -> list[Value]:
    x = operand(node, 0)
    axis = axis_of(node, rank(x))
    sizes = [static(shape(part)[axis]) for part in node.outputs]
    bounds = zip(node.outputs, pairwise(accumulate(sizes, initial=0)), strict=True)
    return [e.op("slice.Tensor", part, x, axis, *ends, 1) for part, ends in bounds]


@writes("Gather")
def gather(e: Emitter, node: ir.Node) -> Value:
    x, indices = operand(node, 0), operand(node, 1)
    axis = axis_of(node, rank(x))
    if rank(indices) == 0 and (is_literal(indices) or indices in e.sizes):
        return e.same("select.int", node, axis, e.integers(indices).item())
    if is_literal(indices) and rank(indices) == 1 and (constant(indices) >= 0).all():
        return e.same("index_select", node, axis, indices)
    return e.same("index.Tensor", node, [*[None] * axis, indices])


@writes("GatherElements")
def gather_elements(e: Emitter, node: ir.Node) -> Value:
    return e.same("gather", node, param(node, "axis"), node.inputs[1], False)


@writes("GatherND", only=lambda node: not param(node, "batch_dims"))
def gather_points(e: Emitter, node: ir.Node) -> Value:
    points = operand(node, 1)
    column = _with(type_of(points), rank(points) - 1)
    count = static(shape(points)[-1])
    return e.same(
        "index.Tensor", node, [e.op("select.int", column, points, -1, n) for n in range(count)]
    )


@writes("Pad", only=lambda node: all(isinstance(n, int) for ends in padding(node) for n in ends))
def pad(e: Emitter, node: ir.Node) -> Value:
    pairs, mode = padding(node), param(node, "mode")
    if mode != "constant":
        pairs = pairs[next((n for n, pair in enumerate(pairs) if any(pair)), -1) :]
    widths = [width for pair in reversed(pairs) for width in pair]
    if mode != "constant":
        return e.same("pad", node, widths, _PAD_MODES[mode], None)
    return e.same(
        "constant_pad_nd", node, widths, np.asarray(param(node, "constant_value", 0)).item()
    )
