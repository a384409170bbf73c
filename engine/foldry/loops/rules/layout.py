"""Which elements of a buffer a nest of loops visits, where it visits each of them once.

Loops that were split, fused or reordered number the same elements in another mixed radix. So an
index is read as a sum of digits, and is one-to-one if the digits fill both indices and loops.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial, reduce
from typing import NamedTuple

from foldry.loops.ir import Const, Expr, For, Op, Var
from foldry.loops.linear import Size, Terms, same_element, size, terms, uncast
from foldry.loops.operators import apply, cast
from foldry.loops.traversal import substitute, variables


class Digit(NamedTuple):
    """`var // unit % radix`."""

    var: Var
    unit: int
    radix: Size


class Dimension(NamedTuple):
    """An index that runs over `extent` places from `start`. `digits` are keyed by their stride."""

    expression: Expr
    start: Terms
    extent: Size
    digits: dict[int, Digit]


Layout = list[Dimension]


def layout(
    indices: Sequence[Expr], loops: Sequence[For], guards: Iterable[Expr] = ()
) -> Layout | None:
    """None unless each iteration that the guards let through has an element of its own."""
    extents = {loop.var: size(loop.extent) for loop in loops}
    found = [_dimension(index, extents) for index in indices]
    dimensions = [dimension for dimension in found if dimension]
    digits = [digit for dimension in dimensions for digit in dimension.digits.values()]
    if None in found or any(
        _span([(d.unit, d.radix) for d in digits if d.var is var]) != extent
        for var, extent in extents.items()
    ):
        return None
    for guard in guards:
        if variables(guard) & extents.keys():
            trimmed = [_trimmed(dimension, guard) for dimension in dimensions]
            if not any(trimmed):
                return None
            dimensions = [new or old for new, old in zip(trimmed, dimensions, strict=True)]
    return dimensions


def same_region(a: Layout, b: Layout) -> bool:
    return [(d.start, d.extent) for d in a] == [(d.start, d.extent) for d in b]


def iteration_at(visited: Layout, element: Sequence[Expr]) -> dict[Var, Expr]:
    """The values of the loop variables at which an element is visited."""
    parts: dict[Var, list[Expr]] = defaultdict(list)
    for dimension, index in zip(visited, element, strict=True):
        if dimension.start:
            origin = {d.var: Const(0, d.var.dtype) for d in dimension.digits.values()}
            index = apply("sub", index, substitute(dimension.expression, origin))
        for stride, digit in dimension.digits.items():
            part = _by("floordiv", index, stride)
            if stride < max(dimension.digits) and isinstance(digit.radix, int):
                part = _by("floormod", part, digit.radix)
            parts[digit.var].append(_by("mul", cast(part, digit.var.dtype), digit.unit))
    return {var: reduce(partial(apply, "add"), summands) for var, summands in parts.items()}


def _by(op: str, index: Expr, number: int) -> Expr:
    return index if number == 1 else apply(op, index, Const(number, index.dtype))


def _dimension(index: Expr, extents: Mapping[Var, Size]) -> Dimension | None:
    start: Terms = {}
    digits: list[tuple[int, Digit]] = []
    for part, stride in terms(index).items():
        if part is None or not variables(part) & extents.keys():
            start[part] = stride
        elif (digit := _digit(part, extents)) is None:
            return None
        elif digit.radix != 1:
            digits.append((stride, digit))
    extent = _span([(stride, digit.radix) for stride, digit in digits])
    return None if extent is None else Dimension(index, start, extent, dict(digits))


def _digit(part: Expr, extents: Mapping[Var, Size]) -> Digit | None:
    match uncast(part):
        case Var() as var:
            return Digit(var, 1, extents[var])
        case Op("floordiv" | "truncdiv" | "floormod" | "truncmod" as op, (a, Const(int(c)))):
            whole = _digit(a, extents)
            if whole is None or not isinstance(whole.radix, int) or c < 1:
                return None
            low = min(c, whole.radix)
            if low < 1 or whole.radix % low:
                return None
            if op.endswith("mod"):
                return whole._replace(radix=low)
            return Digit(whole.var, whole.unit * low, whole.radix // low)
    return None


def _span(places: list[tuple[int, Size]]) -> Size | None:
    """How far digits of these weights and radices count, if without gaps and repeats."""
    reached: Size = 1
    for weight, radix in sorted(places, key=lambda place: place[0]):
        if weight != reached or (weight > 1 and not isinstance(radix, int)):
            return None
        reached = weight * radix if isinstance(radix, int) else radix
    return reached


def _trimmed(dimension: Dimension, guard: Expr) -> Dimension | None:
    """The dimension without the overhang of an uneven split, if that is what the guard cuts."""
    match guard, dimension:
        case Op("lt", (index, Const(int(end)))), Dimension(extent=int(extent)):
            if not dimension.start and same_element([index], [dimension.expression]):
                return dimension._replace(extent=min(extent, end))
    return None
