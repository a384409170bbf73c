"""Operators that make, move or select elements, and the arithmetic on their sizes."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import onnx_ir as ir

from foldry.foreign.mlir.reading.call import Call, Size, dims_of, rank_of, reads, static
from foldry.foreign.translation import known
from foldry.graph.facts import INDEX_TYPES
from foldry.graph.parameters import END

PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}

reads("view reshape _unsafe_view")(Call.reshape)
reads("size.int sym_size.int")(Call.extent)
reads("size")(Call.extents)
reads("dim")(lambda c, x: rank_of(x))
reads("prim.ListConstruct")(lambda c, *entries: list(entries))
reads("prim.ListUnpack")(lambda c, entries: entries)
reads("__getitem__.t")(lambda c, entries, index: entries[index])
reads("prim.NumToTensor.Scalar scalar_tensor tensor.int tensor.float")(lambda c, n, *_: c.tensor(n))
reads("unsqueeze")(lambda c, x, axis: c.op("Unsqueeze", x, [axis]))
reads("permute")(lambda c, x, order: c.op("Transpose", x, perm=[n % len(order) for n in order]))
reads("embedding")(lambda c, table, indices, *_: c.op("Gather", table, indices))
reads("gather")(lambda c, x, axis, index, _: c.op("GatherElements", x, index, axis=axis))
reads("tril triu")(lambda c, x, k: c.op("Trilu", x, np.int64(k), upper=int(c.stem == "triu")))
reads("expand_as")(lambda c, x, other: c.op("Expand", x, c.sizes(c.extents(other))))
reads("view_as reshape_as")(lambda c, x, other: c.reshape(x, c.extents(other)))
reads("zeros ones empty.memory_format empty_strided")(
    lambda c, dims, *_: c.filled(dims, c.stem == "ones")
)
reads("new_zeros new_ones")(lambda c, x, dims, *_: c.filled(dims, c.stem == "new_ones"))
reads("zeros_like ones_like")(lambda c, x, *_: c.filled(c.extents(x), c.stem == "ones_like"))
reads("full")(lambda c, dims, fill, *_: c.filled(dims, fill))
reads("new_full")(lambda c, x, dims, fill, *_: c.filled(dims, fill))
reads("full_like fill.Scalar")(lambda c, x, fill, *_: c.filled(c.extents(x), fill))


@reads("add.int sub.int mul.int")
def size_arithmetic(c: Call, a: int | Size, b: int | Size) -> Any:
    if isinstance(a, int) and isinstance(b, int):
        return getattr(operator, c.stem)(a, b)
    return Size(c.op(c.stem.title(), c.sizes([a]), c.sizes([b])))


@reads("arange.start_step")
def arange(c: Call, start: Any, end: Any, step: Any, *_: Any) -> ir.Value:
    known(all(isinstance(bound, int | Size) for bound in (start, end, step)))
    whole = c.op("Range", *(c.tensor(bound, ir.DataType.INT64) for bound in (start, end, step)))
    whole.dtype = ir.DataType.INT64
    return c.tensor(whole)


reads("arange")(lambda c, end, *_: arange(c, 0, end, 1))
reads("arange.start")(lambda c, start, end, *_: arange(c, start, end, 1))


@reads("transpose.int t")
def transpose(c: Call, x: ir.Value, a: int = 0, b: int = -1) -> ir.Value:
    order = list(range(rank_of(x)))
    order[a], order[b] = order[b], order[a]
    return c.op("Transpose", x, perm=order)


@reads("squeeze squeeze.dim squeeze.dims prims.squeeze")
def squeeze(c: Call, x: ir.Value, given: int | list[int] | None = None) -> ir.Value:
    dims = dims_of(x)
    axes = range(len(dims)) if given is None else [given] if isinstance(given, int) else given
    extents = static([dims[axis] for axis in axes])
    ones = [axis for axis, extent in zip(axes, extents, strict=True) if extent == 1]
    return c.op("Squeeze", x, ones) if ones else x


@reads("flatten.using_ints prims.collapse")
def flatten(c: Call, x: ir.Value, first: int, last: int) -> ir.Value:
    first, last = first % rank_of(x), last % rank_of(x)
    merged = dims_of(x)[first : last + 1]
    extent = -1 if None in merged else math.prod(static(merged))
    before, after = range(first), range(last + 1, rank_of(x))
    return c.reshape(
        x, [*(c.extent(x, n) for n in before), extent, *(c.extent(x, n) for n in after)]
    )


@reads("unflatten.int")
def unflatten(c: Call, x: ir.Value, axis: int, parts: list[int | Size]) -> ir.Value:
    axis %= rank_of(x)
    dims = [parts if n == axis else [c.extent(x, n)] for n in range(rank_of(x))]
    return c.reshape(x, [extent for group in dims for extent in group])


@reads("expand broadcast_to")
def expand(c: Call, x: ir.Value, dims: list[int | Size], *_: Any) -> ir.Value:
    return c.op("Expand", x, c.sizes([1 if dim == -1 else dim for dim in dims]))


@reads("repeat")
def repeat(c: Call, x: ir.Value, counts: list[int | Size]) -> ir.Value:
    added = list(range(len(counts) - rank_of(x)))
    return c.op("Tile", c.op("Unsqueeze", x, added) if added else x, c.sizes(counts))


@reads("slice.Tensor")
def sliced(c: Call, x: ir.Value, axis: int, start: Any, end: Any, step: Any = 1) -> ir.Value:
    bounds = c.sizes([start or 0]), c.sizes([END if end is None else end])
    return c.op("Slice", x, *bounds, [axis], c.sizes([step]))


@reads("select.int index_select")
def select(c: Call, x: ir.Value, axis: int, index: Any) -> ir.Value:
    known(not isinstance(index, ir.Value) or rank_of(index) == 1)
    return c.op("Gather", x, c.tensor(index, ir.DataType.INT64), axis=axis)


@reads("index.Tensor index.Tensor_hacked_twin")
def indexed(c: Call, x: ir.Value, indices: list[ir.Value | None]) -> ir.Value:
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    known(all(index.dtype in INDEX_TYPES for index in given.values()))
    if len(given) == 1:
        [(axis, index)] = given.items()
        return c.op("Gather", x, index, axis=axis)
    known(len(given) == len(indices))
    whole = [c.tensor(index, ir.DataType.INT64) for index in given.values()]
    dims = c.op("Shape", c.op("Max", *whole))
    columns = [c.op("Unsqueeze", c.op("Expand", index, dims), [-1]) for index in whole]
    return c.op("GatherND", x, c.op("Concat", *columns, axis=-1))


@reads("cat")
def cat(c: Call, parts: Iterable[ir.Value], axis: int) -> ir.Value:
    """PyTorch skips an empty vector, whatever the rank of the others."""
    given = list(parts)
    joined = [part for part in given if part.shape != ir.Shape([0])] or given
    return c.op("Concat", *map(c.tensor, joined), axis=axis)


@reads("stack")
def stack(c: Call, parts: Iterable[ir.Value], axis: int) -> ir.Value:
    return c.op("Concat", *(c.op("Unsqueeze", c.tensor(p), [axis]) for p in parts), axis=axis)


@dataclass(frozen=True)
class _Parts:
    """Made on demand, as each operator that takes one item translates the list anew."""

    make: Callable[[Any], ir.Value]
    places: Sequence[Any]

    def __getitem__(self, index: int) -> ir.Value:
        return self.make(self.places[index])

    def __iter__(self) -> Iterator[ir.Value]:
        return map(self.make, self.places)


@reads("split.Tensor split.sizes split_with_sizes chunk")
def split(c: Call, x: ir.Value, sizes: Any, axis: int) -> _Parts:
    if isinstance(sizes, int):
        [extent] = static([dims_of(x)[axis]])
        step = -(-extent // sizes) if c.stem == "chunk" else sizes
        sizes = [min(step, extent - start) for start in range(0, extent, step)]
    return _Parts(lambda ends: sliced(c, x, axis, *ends), [*pairwise(accumulate(sizes, initial=0))])


@reads("unbind.int")
def unbind(c: Call, x: ir.Value, axis: int) -> _Parts:
    return _Parts(lambda index: select(c, x, axis, index), range(*static([dims_of(x)[axis]])))


@reads("flip")
def flip(c: Call, x: ir.Value, axes: list[int]) -> ir.Value:
    return c.op("Slice", x, [-1] * len(axes), [-END] * len(axes), axes, [-1] * len(axes))


@reads("pad")
def pad(c: Call, x: ir.Value, widths: list[Any], mode: str, fill: float | None) -> ir.Value:
    widths = [*widths, *[0] * (2 * rank_of(x) - len(widths))]
    pads = c.sizes([*widths[-2::-2], *widths[::-2]])
    return c.op("Pad", x, pads, c.tensor(fill or 0), mode=PAD_MODES[mode])


reads("constant_pad_nd")(lambda c, x, widths, fill: pad(c, x, widths, "constant", fill))
reads("reflection_pad1d reflection_pad2d")(lambda c, x, widths: pad(c, x, widths, "reflect", 0))


@reads("diff")
def differences(c: Call, x: ir.Value, count: int, axis: int, before: Any, after: Any) -> ir.Value:
    known(c.dtype != ir.DataType.BOOL)
    x = c.op("Concat", *(c.tensor(part) for part in (before, x, after) if part), axis=axis)
    for _ in range(count):
        x = c.op("Sub", sliced(c, x, axis, 1, None), sliced(c, x, axis, 0, -1))
    return x


@reads("Int.bool Int.float Int.Scalar Float.Scalar Bool.int")
def number(c: Call, given: float | Size) -> Any:
    known(not isinstance(given, Size))
    return {"Int": int, "Float": float, "Bool": bool}[c.stem](given)
