"""Operators that make, move or select elements."""

from functools import partial
from typing import Any

import numpy as np
from onnx_ir import Value

from foldry.foreign.relax.building import Building
from foldry.foreign.relax.operators.table import OPERATORS, axes_of, listed, translates
from foldry.foreign.relax.terms import dtype_named, need
from foldry.graph import facts
from foldry.graph.facts import rank, static

PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
_BEFORE_THE_START = -(2**63)


@translates("reshape")
def reshape(t: Building, x: Value, shape: Any) -> Value:
    own, dims = facts.shape(x), listed(shape)
    # Relax copies a size for a 0 only where the shape has a -1, as in Python's own tuples.
    need(0 not in dims or -1 in dims, "it makes an empty tensor")
    dims = [
        0 if own[n : n + 1] == (dim,) and not isinstance(dim, int) else dim
        for n, dim in enumerate(dims)
    ]
    if sum(not isinstance(dim, int) or dim < 0 for dim in dims) == 1:
        dims = [dim if isinstance(dim, int) else -1 for dim in dims]
    return t.op("Reshape", x, t.sizes(dims, x))


@translates("flatten")
def flatten(t: Building, x: Value) -> Value:
    return t.op("Reshape", x, [-1])


@translates("nn.batch_flatten")
def batch_flatten(t: Building, data: Value) -> Value:
    return t.op("Flatten", data)


@translates("permute_dims")
def permute_dims(t: Building, x: Value, axes: Any = None) -> Value:
    order = axes_of(x, axes)[:: -1 if axes is None else 1]
    need(sorted(order) == [*range(rank(x))], "its axes are no permutation")
    return t.transposed(x, order)


@translates("expand_dims")
def expand_dims(t: Building, x: Value, axis: Any) -> Value:
    return t.op("Unsqueeze", x, listed(axis))


@translates("squeeze")
def squeeze(t: Building, x: Value, axis: Any = None) -> Value:
    axes = [n for n in axes_of(x, axis) if static(facts.shape(x)[n]) == 1]
    return t.op("Squeeze", x, axes) if axes else x


@translates("broadcast_to")
def broadcast_to(t: Building, x: Value, shape: Any) -> Value:
    return t.op("Expand", x, t.sizes(listed(shape), x))


@translates("concat")
def concat(t: Building, tensors: tuple[Value, ...], axis: int = 0) -> Value:
    need(axis is not None, "it has no axis")
    return t.op("Concat", *tensors, axis=axis)


@translates("stack")
def stack(t: Building, tensors: tuple[Value, ...], axis: int = 0) -> Value:
    return concat(t, tuple(expand_dims(t, x, axis) for x in tensors), axis)


@translates("split")
def split(t: Building, x: Value, indices_or_sections: Any, axis: int = 0) -> tuple[Value, ...]:
    size, cuts = static(facts.shape(x)[axis]), indices_or_sections
    if isinstance(cuts, int):
        need(0 < cuts <= size, "it makes empty parts")
        cuts = [-(-size // cuts) * n for n in range(1, cuts)]
    sizes = np.diff([0, *cuts, size]).tolist()
    need(len(sizes) > 1 and min(sizes) > 0, "it makes one part, or empty ones")
    return tuple(t.multi_op("Split", len(sizes), x, sizes, axis=axis))


@translates("strided_slice")
def strided_slice(
    t: Building,
    x: Value,
    axes: Any,
    begin: Any,
    end: Any,
    strides: Any = None,
    assume_inbound: bool = False,
) -> Value:
    bounds = (t.sizes(listed(each), x) for each in (begin, end))
    steps = None if strides is None else listed(strides)
    return t.op("Slice", x, *bounds, axes_of(x, axes), steps)


@translates("flip")
def flip(t: Building, data: Value, axis: int) -> Value:
    return t.op("Slice", data, [-1], [_BEFORE_THE_START], [axis], [-1])


@translates("take")
def take(t: Building, x: Value, indices: Any, axis: int | None = None, mode: str = "fast") -> Value:
    need(axis is not None or rank(x) == 1, "it has no axis")
    need(mode in ("fast", "wrap", "clip"), f"its mode is {mode}")
    at = indices if isinstance(indices, Value) else t.constant(np.int64(indices))
    at = at if facts.dtype(at) in facts.INDEX_TYPES else t.cast(at, "int64")
    if mode != "fast":
        size = static(facts.shape(x)[axis or 0])
        bounds = [size] if mode == "wrap" else [0, size - 1]
        at = t.op("Mod" if mode == "wrap" else "Clip", at, *(t.scalar(n, at) for n in bounds))
    return t.op("Gather", x, at, axis=axis or 0)


@translates("gather_elements")
def gather_elements(t: Building, data: Value, indices: Value, axis: int = 0) -> Value:
    return t.op("GatherElements", data, indices, axis=axis)


@translates("tile")
def tile(t: Building, data: Value, repeats: Any) -> Value:
    counts = listed(repeats)
    if len(counts) > rank(data):
        data = t.op("Unsqueeze", data, [*range(len(counts) - rank(data))])
    return t.op("Tile", data, [1] * (rank(data) - len(counts)) + counts)


@translates("repeat")
def repeat(t: Building, data: Value, repeats: int, axis: int) -> Value:
    (axis,), dims = axes_of(data, [axis]), [*facts.shape(data)]
    counts = [repeats if n == axis + 1 else 1 for n in range(len(dims) + 1)]
    dims[axis] *= repeats
    return reshape(t, tile(t, expand_dims(t, data, axis + 1), counts), dims)


@translates("nn.pad")
def pad(
    t: Building, data: Value, pad_width: Any, pad_mode: str = "constant", pad_value: float = 0.0
) -> Value:
    need(len(pad_width) == 2 * rank(data) and min(pad_width) >= 0, "its widths do not fit")
    widths = [*pad_width[::2], *pad_width[1::2]]
    return t.op("Pad", data, widths, t.scalar(pad_value, data), mode=PAD_MODES[pad_mode])


@translates("full")
def full(t: Building, shape: Any, fill_value: Value, dtype: str | None = None) -> Value:
    return broadcast_to(t, t.cast(fill_value, dtype), shape)


@translates("full_like")
def full_like(t: Building, x: Value, fill_value: Value, dtype: str | None = None) -> Value:
    fill = t.cast(fill_value, facts.dtype(x) if dtype in (None, "void") else dtype)
    return t.op("Expand", fill, t.sizes(facts.shape(x), x))


@translates("arange")
def arange(t: Building, start: Any, end: Any = None, step: Any = 1, dtype: Any = None) -> Value:
    bounds = (0, start, step) if end is None else (start, end, step)
    if any(isinstance(bound, float) for bound in bounds):
        return t.cast(t.op("Range", *map(np.float64, bounds)), dtype or "float32")
    return t.cast(t.op("Range", *(t.op("Squeeze", t.sizes([n])) for n in bounds)), dtype)


def _filled(number: int, t: Building, shape: Any, dtype: str) -> Value:
    return full(t, shape, t.constant(np.array(number, dtype_named(dtype).numpy())))


def _filled_like(number: int, t: Building, x: Value, dtype: str | None = None) -> Value:
    return full_like(t, x, t.scalar(number, x), dtype)


def _triangle(upper: int, t: Building, x: Value, k: int = 0) -> Value:
    return t.op("Trilu", x, np.int64(k), upper=upper)


OPERATORS.update(zeros=partial(_filled, 0), zeros_like=partial(_filled_like, 0))
OPERATORS.update(ones=partial(_filled, 1), ones_like=partial(_filled_like, 1))
OPERATORS.update(tril=partial(_triangle, 0), triu=partial(_triangle, 1))
