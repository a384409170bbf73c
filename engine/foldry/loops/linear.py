"""Indices and sizes as sums of multiples, whatever their order and their casts."""

from collections import defaultdict
from collections.abc import Sequence

from foldry.loops.ir import Const, Expr, Op
from foldry.loops.operators import INDEX_TYPES

Size = int | Expr
Terms = dict[Expr | None, int]
"""A sum of multiples. None stands for the number 1."""


def same_element(a: Sequence[Expr], b: Sequence[Expr]) -> bool:
    return [terms(index) for index in a] == [terms(index) for index in b]


def size(extent: Expr) -> Size:
    extent = uncast(extent)
    return int(extent.value) if isinstance(extent, Const) else extent


def terms(index: Expr) -> Terms:
    total: Terms = defaultdict(int)
    pending = [(index, 1)]
    while pending:
        part, factor = pending.pop()
        match part := uncast(part):
            case Const(value=int(value)):
                total[None] += factor * value
            case Op("add" | "sub" as op, (a, b), dtype) if dtype in INDEX_TYPES:
                pending += [(a, factor), (b, factor if op == "add" else -factor)]
            case Op("mul", (a, Const(int(c))) | (Const(int(c)), a)) if a.dtype in INDEX_TYPES:
                pending.append((a, factor * c))
            case _:
                total[part] += factor
    return {part: factor for part, factor in total.items() if factor}


def uncast(index: Expr) -> Expr:
    match index:
        case Op("cast", (inner,), dtype) if dtype in INDEX_TYPES and inner.dtype in INDEX_TYPES:
            return uncast(inner)
    return index
