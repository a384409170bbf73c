"""Inference for operators that move elements or make tensors from shapes."""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import onnx_ir as ir

from foldry.algebra import Int, at_most, exact_quotient, floordiv, maximum, substitute, variables
from foldry.algebra.polynomial import of_atom
from foldry.graph.facts import (
    INDEX_TYPES,
    MOST_ELEMENTS,
    NotKnown,
    Shape,
    axis_of,
    constant,
    dtype,
    elements,
    facts,
    front_axes,
    operand,
    operands,
    param,
    product,
    shape,
    static,
)
from foldry.graph.parameters import cuts, padding, permutation
from foldry.shapes.inference import Inference
from foldry.shapes.registry import Dims, Inferred, infers
from foldry.weights import Array


def _moved(node: ir.Node, dims: Dims, move: Callable[[Array], Array] | None = None) -> Inferred:
    """The first operand's elements in a new shape; unless `move` is given, in the same order."""
    source, contents = facts(operand(node, 0)), None
    if source.elements is not None:
        with suppress(NotKnown):
            sizes = [static(dim) for dim in dims]
            if static(product([*sizes])) <= MOST_ELEMENTS:
                moved = move(source.elements) if move else source.elements
                contents = np.array(moved, object).reshape(sizes)
    return Inferred(source.dtype, dims, contents)


def _extents(value: ir.Value) -> list[Int | None]:
    return list(elements(value).ravel())


@infers("Constant")
def constant_node(node: ir.Node, _: Inference) -> Inferred:
    if (tensor := param(node, "value")) is None:
        raise NotKnown
    return Inferred(tensor.dtype, tensor.shape.numpy())


@infers("Shape")
def shape_of(node: ir.Node, _: Inference) -> Inferred:
    dims = shape(operand(node, 0))[param(node, "start") : param(node, "end")]
    return Inferred(ir.DataType.INT64, [len(dims)], np.array(dims, object))


@infers("Size")
def size_of(node: ir.Node, _: Inference) -> Inferred:
    return Inferred(ir.DataType.INT64, [], np.array(product(shape(operand(node, 0))), object))


@infers("Reshape")
def reshape(node: ir.Node, _: Inference) -> Inferred:
    source = facts(operand(node, 0)).shape
    dims = _extents(operand(node, 1))
    for axis, dim in enumerate(dims):
        if dim == 0 and not param(node, "allowzero"):
            dims[axis] = None if source is None else source[axis]
        elif dim is not None and dim != -1 and not _is_extent(dim):
            dims[axis] = None
    open_axes = [axis for axis, dim in enumerate(dims) if dim is None or dim == -1]
    given = [dim for dim in dims if dim is not None and dim != -1]
    for axis in open_axes:
        dims[axis] = (
            _remaining(source, given) if source is not None and len(open_axes) == 1 else None
        )
    return _moved(node, dims)


def _is_extent(dim: Int) -> bool:
    """Whether a computed Reshape entry is a size, not a marker, for inputs that are not empty.

    Where such an entry happens to be 0, Reshape copies whichever dimension is in that place. No
    model means that, and allowing for it would leave every computed shape unknown.
    """
    if at_most(0, dim):
        return True
    return at_most(0, substitute(dim, {v: of_atom(v) + 1 for v in variables(dim)}))


def _remaining(source: Shape, given: list[Int]) -> Int | None:
    left, divisors = list(source), []
    for dim in given:
        if dim in left and dim != 0:
            left.remove(dim)
        else:
            divisors.append(dim)
    total, divisor = product(left), product(divisors)
    if isinstance(divisor, int) and divisor > 0:
        return floordiv(total, divisor)
    return exact_quotient(total, divisor)


@infers("Flatten")
def flatten(node: ir.Node, _: Inference) -> Inferred:
    dims, axis = shape(operand(node, 0)), param(node, "axis")
    return _moved(node, [product(dims[:axis]), product(dims[axis:])])


@infers("Squeeze")
def squeeze(node: ir.Node, _: Inference) -> Inferred:
    dims = shape(operand(node, 0))
    if (axes := param(node, "axes")) is None:
        return _moved(node, [dim for dim in dims if static(dim) != 1])
    if axes == []:
        return Inferred(facts(operand(node, 0)).dtype)  # The runtime and the standard disagree.
    gone = front_axes(axes, len(dims))
    return _moved(node, [dim for axis, dim in enumerate(dims) if axis not in gone])


@infers("Unsqueeze")
def unsqueeze(node: ir.Node, _: Inference) -> Inferred:
    dims, axes = list(shape(operand(node, 0))), param(node, "axes")
    for axis in sorted(front_axes(axes, len(dims) + np.size(axes))):
        dims.insert(axis, 1)
    return _moved(node, dims)


@infers("Transpose")
def transpose(node: ir.Node, _: Inference) -> Inferred:
    dims, perm = shape(operand(node, 0)), permutation(node)
    return _moved(node, [dims[axis] for axis in perm], lambda array: array.transpose(perm))


@infers("Concat")
def concat(node: ir.Node, _: Inference) -> Inferred:
    parts = operands(node)
    shapes = [shape(part) for part in parts]
    axis = axis_of(node, len(shapes[0]))
    # The runtime lets an empty operand have any shape.
    filled = [own for own in shapes if 0 not in own] or shapes
    dims = [
        next((dim for dim in column if isinstance(dim, int)), column[0])
        for column in zip(*filled, strict=True)
    ]
    dims[axis] = sum(own[axis] for own in shapes)
    contents = None
    if any(facts(part).elements is not None for part in parts):
        with suppress(NotKnown):
            contents = np.concatenate([elements(part) for part in parts], axis)
    small = contents is not None and contents.size <= MOST_ELEMENTS
    return Inferred(facts(parts[0]).dtype, dims, contents if small else None)


@infers("Split")
def split(node: ir.Node, _: Inference) -> list[Inferred]:
    dims, count = shape(operand(node, 0)), len(node.outputs)
    axis = axis_of(node, len(dims))
    if len(operands(node)) > 1:
        sizes = _extents(operand(node, 1))
    elif not (sizes := param(node, "split")):
        each = floordiv(dims[axis] + count - 1, count)
        sizes = [*[each] * (count - 1), dims[axis] - each * (count - 1)]

    def part(index: int) -> Inferred:
        def move(array: Array) -> Array:
            start = sum(map(static, sizes[:index]))
            return array.take(range(start, start + static(sizes[index])), axis)

        return _moved(node, [*dims[:axis], sizes[index], *dims[axis + 1 :]], move)

    return [part(index) for index in range(count)]


@infers("Slice")
def slice_of(node: ir.Node, _: Inference) -> Inferred:
    source = shape(operand(node, 0))
    dims: list[Int | None] = list(source)
    by_axis = cuts(node)
    for axis, cut in by_axis.items():
        dims[axis] = None
        with suppress(NotKnown):
            dims[axis] = cut.resolve(source[axis])[1]

    def move(array: Array) -> Array:
        for axis, cut in by_axis.items():
            start, count = map(static, cut.resolve(source[axis]))
            array = array.take([start + i * cut.step for i in range(count)], axis)
        return array

    return _moved(node, dims, move)


@infers("Gather")
def gather(node: ir.Node, _: Inference) -> Inferred:
    dims, indices = shape(operand(node, 0)), operand(node, 1)
    axis = axis_of(node, len(dims))
    result = [*dims[:axis], *shape(indices), *dims[axis + 1 :]]
    return _moved(node, result, lambda array: array.take(constant(indices), axis))


@infers("Expand")
def expand(node: ir.Node, inference: Inference) -> Inferred:
    dims = inference.broadcast(
        [shape(operand(node, 0)), _extents(operand(node, 1))], node.outputs[0]
    )
    return _moved(node, dims, lambda array: np.broadcast_to(array, [static(d) for d in dims]))


@infers("Tile")
def tile(node: ir.Node, _: Inference) -> Inferred:
    pairs = zip(shape(operand(node, 0)), _extents(operand(node, 1)), strict=True)
    return Inferred(dtype(operand(node, 0)), [None if n is None else dim * n for dim, n in pairs])


@infers("Pad")
def pad(node: ir.Node, _: Inference) -> Inferred:
    dims = [
        None if before is None or after is None else dim + before + after
        for dim, (before, after) in zip(shape(operand(node, 0)), padding(node), strict=True)
    ]
    return Inferred(dtype(operand(node, 0)), dims)


@infers("ConstantOfShape")
def constant_of_shape(node: ir.Node, _: Inference) -> Inferred:
    fill, dims = param(node, "value"), _extents(operand(node, 0))
    if fill is None:
        return Inferred(ir.DataType.FLOAT, dims)
    sizes = [dim for dim in dims if isinstance(dim, int)]
    if fill.dtype in INDEX_TYPES and sizes == dims and static(product([*sizes])) <= MOST_ELEMENTS:
        return Inferred(fill.dtype, dims, np.full(sizes, fill.numpy().item(), object))
    return Inferred(fill.dtype, dims)


@infers("Range")
def range_of(node: ir.Node, _: Inference) -> Inferred:
    if dtype(operand(node, 0)) not in INDEX_TYPES:
        first, last, delta = (constant(value).reshape(()) for value in operands(node))
        count = math.ceil(float(last - first) / float(delta))
        return Inferred(dtype(operand(node, 0)), [max(count, 0)])
    start, limit, step = (elements(value).item() for value in operands(node))
    if start is None or limit is None:
        raise NotKnown
    span = limit - start if static(step) > 0 else start - limit
    return Inferred(
        dtype(operand(node, 0)), [maximum(floordiv(span + abs(step) - 1, abs(step)), 0)]
    )
