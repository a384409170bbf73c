"""Sums of products, as Conv or MatMul."""

import math
from collections.abc import Sequence
from functools import reduce

from foldry.loops.ir import Const, Expr, Load, Var
from foldry.loops.linear import terms
from foldry.loops.operators import apply
from foldry.loops.to_onnx.graph import Dims, Tensor
from foldry.loops.to_onnx.values import Values, is_unit


def contraction(values: Values, a: Tensor, b: Tensor, summed: Dims) -> Tensor:
    """The sum of `a * b` over `summed`, on all of which both depend."""
    batch = tuple(var for var in a.dims if var in b.dims and var not in summed)
    rows = tuple(var for var in a.dims if var not in b.dims)
    columns = tuple(var for var in b.dims if var not in a.dims)
    each = [(var,) for var in batch]
    left = _grouped(values, a, [*each, rows, summed])
    right = _grouped(values, b, [*each, summed, columns])
    dims = batch + rows + columns
    return _ungrouped(values, values.g.node("MatMul", left, right), dims)


def convolution(values: Values, image: Load, kernel: Load, summed: Dims) -> Tensor | None:
    """The sum of their product as a Conv, if `image` is read in windows that slide."""
    weights = values.of(kernel)
    plain: list[Var] = []
    windows: list[tuple[Var, int, Var, int]] = []
    sizes: dict[Var, Expr] = {}
    for index, size in zip(image.indices, image.buffer.shape, strict=True):
        if isinstance(index, Var) and values.covers(index, size):
            plain.append(index)
            sizes[index] = size
        elif (window := _window(index, summed, values)) and window[0] not in weights.dims:
            windows.append(window)
            sizes[window[0]] = size
        elif not is_unit(index, size):
            return None
    if not windows:
        return None
    places, strides, taps, dilations = zip(*windows, strict=True)
    channels = tuple(var for var in plain if var in summed)
    distinct = len({*plain, *places, *taps}) == len(plain) + 2 * len(windows)
    if not distinct or {*channels, *taps} != {*summed} or not {*summed} <= {*weights.dims}:
        return None
    groups = tuple(var for var in plain if var in weights.dims and var not in summed)
    batch = tuple(var for var in plain if var not in weights.dims)
    features = tuple(var for var in weights.dims if var not in (*summed, *groups))
    counts = [extent for var in groups if isinstance(extent := values.extents[var], Const)]
    if len(counts) < len(groups):
        return None

    g = values.g
    squeezed = g.node("Reshape", values.contents(image.buffer), values.shape([*sizes.values()]))
    whole = Tensor(squeezed, tuple(sizes))
    shape = [_count(values, batch), _count(values, groups + channels), *(sizes[p] for p in places)]
    x = g.node(
        "Reshape", g.transposed(whole, batch + groups + channels + places), values.shape(shape)
    )
    w = _grouped(values, weights, [groups + features, channels, *((tap,) for tap in taps)])
    group = math.prod(int(count.value) for count in counts)
    full = g.node("Conv", x, w, strides=strides, dilations=dilations, group=group)
    ends = values.shape([values.extents[place] for place in places])
    axes = g.constant(range(2, 2 + len(places)))
    wanted = g.node("Slice", full, g.constant([0] * len(places)), ends, axes)
    return _ungrouped(values, wanted, batch + groups + features + places)


def _window(index: Expr, summed: Dims, values: Values) -> tuple[Var, int, Var, int] | None:
    """Place, stride, tap and dilation of an index `place * stride + tap * dilation`."""
    match sorted(terms(index).items(), key=lambda term: term[0] in summed):
        case [(Var() as place, stride), (Var() as tap, dilation)] if min(stride, dilation) > 0:
            if place in values.extents and place not in summed and tap in summed:
                return place, stride, tap, dilation
    return None


def _count(values: Values, dims: Dims) -> Expr:
    one: Expr = Const(1, "int64")
    return reduce(lambda count, var: apply("mul", count, values.extents[var]), dims, one)


def _grouped(values: Values, tensor: Tensor, groups: Sequence[Dims]) -> str:
    """With one dimension for each group of variables."""
    name = values.g.transposed(tensor, [var for group in groups for var in group])
    shape = values.shape([_count(values, group) for group in groups])
    return values.g.node("Reshape", name, shape, allowzero=1)


def _ungrouped(values: Values, name: str, dims: Dims) -> Tensor:
    shape = values.shape([values.extents[var] for var in dims])
    return Tensor(values.g.node("Reshape", name, shape, allowzero=1), dims)
