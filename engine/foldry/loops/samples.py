"""Arguments to check and time a function with: the user's, or generated ones."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import onnx_ir as ir

from foldry.formats.samples import samples_by_function
from foldry.job import Samples
from foldry.loops.arithmetic import Array, numpy_type
from foldry.loops.evaluation import sizes_at
from foldry.loops.ir import Buffer, Const, Function, Var
from foldry.loops.operators import FLOATS, limits
from foldry.loops.traversal import sizes, variables, written
from foldry_schemas.errors import FoldryError

Feeds = Mapping[str, Array]
Shapes = Mapping[str, Sequence[int]]
Draw = Callable[[np.random.Generator, str, tuple[int, ...]], Array]

MAX_ARGUMENT_BYTES = 1 << 30
CHECKED_SIZES = ((5, 7, 3), (19, 2, 33), (1, 6, 11))
TIMED_SIZES = (64,)


def read_feeds(inputs: Samples, functions: Sequence[Function]) -> list[list[Feeds]]:
    """For each function, the samples that fit it. A sample must fit at least one."""
    signatures = [(signature(f), {buffer.name for buffer in written(f)}) for f in functions]
    return [[*feeds] for feeds in samples_by_function(inputs, signatures)]


def signature(function: Function) -> list[ir.Value]:
    return [
        ir.val(p.name, ir.DataType.from_numpy(numpy_type(p.dtype)), dimensions(p))
        for p in function.parameters
    ]


def dimensions(parameter: Buffer | Var) -> list[int | str | None]:
    return [
        int(size.value) if isinstance(size, Const) else size.name if isinstance(size, Var) else None
        for size in (parameter.shape if isinstance(parameter, Buffer) else ())
    ]


def require_fitting(shapes: Shapes, functions: Sequence[Function]) -> None:
    for name, shape in shapes.items():
        if not any(
            len(dims := dimensions(p)) == len(shape)
            and all(not isinstance(d, int) or d == n for d, n in zip(dims, shape, strict=True))
            for function in functions
            for p in function.parameters
            if p.name == name
        ):
            message = f"No parameter {name!r} can have the shape {list(shape)}. Correct --shape."
            raise FoldryError("invalid-options", message)


def generated(function: Function, shapes: Shapes) -> Iterator[list[Array]]:
    """Ever tamer arguments, since a function may index with them or divide by them."""
    for n, draw in enumerate(DRAWS):
        yield arguments(function, {}, shapes, CHECKED_SIZES[n % len(CHECKED_SIZES)], draw)


def arguments(
    function: Function, feeds: Feeds, shapes: Shapes, free_sizes: Sequence[int], draw: Draw
) -> list[Array]:
    """The feeds, and drawn values for the other parameters."""
    buffers = [p for p in function.parameters if isinstance(p, Buffer)]
    in_shapes = variables(tuple(size for buffer in buffers for size in buffer.shape))
    scalars = [p for p in function.parameters if isinstance(p, Var)]
    free = [*sizes(function), *(var for var in scalars if var in in_shapes)]
    known = {var: free_sizes[n % len(free_sizes)] for n, var in enumerate(free)}
    for buffer in buffers:
        shape = feeds[buffer.name].shape if buffer.name in feeds else shapes.get(buffer.name, ())
        known |= {s: n for s, n in zip(buffer.shape, shape, strict=False) if isinstance(s, Var)}
    known |= {var: int(feeds[var.name]) for var in free if var in scalars and var.name in feeds}
    extents = {buffer: sizes_at(buffer.shape, known) for buffer in buffers}
    size = sum(math.prod(extents[b]) * numpy_type(b.dtype).itemsize for b in buffers)
    if size > MAX_ARGUMENT_BYTES:
        message = f"Its arguments take more than {MAX_ARGUMENT_BYTES >> 30} GB."
        raise FoldryError("limit-exceeded", message)
    rng = np.random.default_rng(0)

    def value(parameter: Buffer | Var) -> Array | int:
        if parameter.name in feeds:
            return feeds[parameter.name]
        if isinstance(parameter, Buffer):
            return draw(rng, parameter.dtype, extents[parameter])
        return known[parameter] if parameter in known else draw(rng, parameter.dtype, ())

    return [np.asarray(value(p), numpy_type(p.dtype)) for p in function.parameters]


def _between(low: int, high: int) -> Draw:
    def draw(rng: np.random.Generator, dtype: str, shape: tuple[int, ...]) -> Array:
        if dtype in FLOATS:
            return rng.random(shape, np.float32) * (min(high, 2) - max(low, -2)) + max(low, -2)
        least, most = limits(dtype)
        span = max(low, least), min(high, most)
        return np.asarray(rng.integers(*span, shape, numpy_type(dtype), endpoint=True))

    return draw


def _extreme(rng: np.random.Generator, dtype: str, shape: tuple[int, ...]) -> Array:
    if dtype in FLOATS:
        return 8 * rng.standard_normal(shape, np.float32)
    ends = rng.choice(np.array(limits(dtype), dtype), shape)
    return np.where(rng.random(shape) < 0.5, ends, _between(*limits(dtype))(rng, dtype, shape))


DRAWS: tuple[Draw, ...] = (
    _between(-9, 9),
    _extreme,
    _between(1, 3),
    _between(0, 1),
    _between(0, 0),
)
