"""Types and shapes that an operator's results may have, when nobody can run it to see."""

from collections.abc import Iterator
from dataclasses import dataclass

import onnx_ir as ir

from foldry.checking.graphs import constant, operands

_UNKNOWN_SIZE = 3
_OTHER_TYPES = (ir.DataType.FLOAT, ir.DataType.INT64, ir.DataType.BOOL, ir.DataType.INT32)


@dataclass(frozen=True)
class Axes:
    """Some axes of an operand, by its position, or of a model input, by its name."""

    source: int | str
    start: int = 0
    stop: int | None = None


@dataclass(frozen=True)
class Guess:
    dtype: ir.DataType
    shape: tuple[int | Axes, ...]


PLACEHOLDER = Guess(ir.DataType.FLOAT, (_UNKNOWN_SIZE,))
"""Enough to tell apart the results that no runnable node reads."""


def guesses(node: ir.Node, result: ir.Value, main: ir.Graph) -> list[Guess]:
    """What to try for one result, the likeliest first."""
    dtypes = [result.dtype] if result.dtype else [_upstream_float(node), *_OTHER_TYPES]
    shapes = list(dict.fromkeys(_shapes(node, result, main)))
    likely = [Guess(dtypes[0], shape) for shape in shapes]
    return list(dict.fromkeys([*likely, *(Guess(dtype, shapes[0]) for dtype in dtypes)]))


def _shapes(node: ir.Node, result: ir.Value, main: ir.Graph) -> Iterator[tuple[int | Axes, ...]]:
    sources = {i: value for i, value in enumerate(operands(node)) if value is not None}
    data = [i for i, value in sources.items() if constant(value) is None] or list(sources)
    if result.shape is not None:
        named: dict[int | str, ir.Value] = {str(value.name): value for value in main.inputs}
        known = _named_axes(named | dict[int | str, ir.Value](sources.items()))
        for like in [*data[:1], None]:
            yield tuple(
                size
                if isinstance(size, int)
                else known.get(size.value)
                or (_UNKNOWN_SIZE if like is None else Axes(like, axis, axis + 1))
                for axis, size in enumerate(result.shape)
            )
        return
    for source in data[:2]:
        yield (Axes(source),)
    for source in data[:1]:
        for width in _widths(result):
            yield Axes(source, 0, -1), width
            yield Axes(source, 0, 1), width, Axes(source, 2)
            yield Axes(source, 0, 1), width
    yield (1,)


def _named_axes(values: dict[int | str, ir.Value]) -> dict[str | None, Axes]:
    return {
        size.value: Axes(source, axis, axis + 1)
        for source, value in values.items()
        for axis, size in enumerate(value.shape or ())
        if not isinstance(size, int) and size.value is not None
    }


def _widths(result: ir.Value) -> Iterator[int]:
    """The sizes of the weights that the result meets: one of them is likely its own."""
    for reader in result.consumers():
        for weight in map(constant, reader.inputs):
            if weight is not None and weight.dtype.is_floating_point():
                yield from weight.shape.numpy()[:2]


def _upstream_float(node: ir.Node | None) -> ir.DataType:
    """The nearest floating-point type on the way up through first inputs."""
    while node is not None and node.inputs:
        for value in node.inputs:
            if value is not None and value.dtype and value.dtype.is_floating_point():
                return value.dtype
        node = node.inputs[0].producer() if node.inputs[0] is not None else None
    return ir.DataType.FLOAT
