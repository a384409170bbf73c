"""Writes a reduction and its epilogue as one nest of loops around a small accumulator.

Only spatial loops move, so each element still takes its terms in the same order.
"""

import dataclasses
import math
from collections.abc import Sequence
from functools import partial, reduce
from itertools import takewhile

from foldry.loops.ir import Axis, Block, Body, Buffer, Const, Expr, For, Load, Node, Store, Var
from foldry.loops.operators import apply
from foldry.loops.rules.group import Group
from foldry.loops.rules.layout import size
from foldry.loops.rules.stage import Stage
from foldry.loops.traversal import replace, substitute, variables, walk

_SHORTEST_ROW = 8
"""Below this a row does not fill a vector register."""
_LARGEST_LOCAL = 4096
"""TVM puts a local buffer on the stack. Larger accumulators go in its workspace."""


def fused_nest(group: Group, around: Sequence[For]) -> Body:
    outer, inner = _arranged(group.reduction)
    spatial = {loop.var for loop in group.reduction.spatial}
    tile = [loop for loop in inner if loop.var in spatial]
    counts = [count for loop in tile if isinstance(count := size(loop.extent), int)]
    small = len(counts) == len(tile) and math.prod(counts) <= _LARGEST_LOCAL
    accumulator = Buffer(
        f"{group.reduction.store.buffer.name}_acc",
        tuple(loop.extent for loop in tile) or (Const(1),),
        group.total.dtype,
        "local" if small else "global",
    )
    cell = Load(accumulator, tuple(loop.var for loop in tile) or (Const(0),))
    body = phases(group, cell, inner, (*around, *outer))
    # Allocated inside the outer loops, the accumulator is private where they run in parallel.
    return _nested(
        outer, (Block(f"{group.reduction.name}_fused", (), body, (), None, (accumulator,)),)
    )


def phases(group: Group, cell: Load, loops: Sequence[For], around: Sequence[For]) -> Body:
    """Three nests over `loops`: start the total in `cell`, accumulate it, and run the epilogue."""
    reduction = group.reduction
    assert reduction.initial is not None
    reducing = {loop.var for loop in reduction.reducing}

    def into_cell(node: Node) -> Load | None:
        return cell if isinstance(node, Load) and node.buffer is reduction.store.buffer else None

    def nest(name: str, body: Body, *, repeated: bool = False) -> Body:
        own = [loop for loop in loops if repeated or loop.var not in reducing]
        guards = [g for g in reduction.guards if repeated or not variables(g) & reducing]
        block = _block(name, body, guards, (*around, *own), reducing)
        if repeated:
            return _nested(own, (dataclasses.replace(block, attributes=reduction.attributes),))
        fresh = {loop.var: Var(loop.var.name, loop.var.dtype) for loop in own}
        copies = [dataclasses.replace(loop, var=fresh[loop.var]) for loop in own]
        return _nested(copies, (substitute(block, fresh),))

    start = Store(cell.buffer, cell.indices, reduction.initial)
    step: Body = (*reduction.lets, Store(cell.buffer, cell.indices, reduction.store.value))
    return (
        *nest(f"{reduction.name}_init", (start,)),
        *nest(reduction.name, replace(step, into_cell), repeated=True),
        *nest(f"{reduction.name}_epilogue", substitute(group.epilogue, {group.total: cell})),
    )


def _arranged(reduction: Stage) -> tuple[list[For], list[For]]:
    """The loops around the accumulator, and those within its lifetime."""
    spatial, reducing = reduction.spatial, reduction.reducing
    leading = list(takewhile(lambda loop: loop in spatial, reduction.loops))
    if not spatial or (leading == spatial and not _pays_innermost(spatial[-1], reduction)):
        return spatial, reducing
    if leading and leading != spatial:  # Tiled by its author.
        return leading, list(reduction.loops[len(leading) :])
    return spatial[:-1], [*reducing, spatial[-1]]


def _pays_innermost(loop: For, reduction: Stage) -> bool:
    """Whether the loop walks along rows only, so that it vectorizes without reordering a sum."""
    if loop.kind != "serial":
        return loop.kind == "vectorized"
    if isinstance(count := size(loop.extent), int) and count < _SHORTEST_ROW:
        return False
    return not any(
        loop.var in variables(node.indices[:-1])
        for node in walk(reduction.body)
        if isinstance(node, Load) and node.buffer is not reduction.store.buffer
    )


def _block(
    name: str, body: Body, guards: Sequence[Expr], loops: Sequence[For], reducing: set[Var]
) -> Block:
    used = variables(body)
    axes = {
        loop.var: Axis(
            Var(f"v_{loop.var.name}", loop.var.dtype),
            "reduce" if loop.var in reducing else "spatial",
            loop.extent,
            loop.var,
            loop.start,
        )
        for loop in loops
        if loop.var in used
    }
    bound = substitute(body, {var: axis.var for var, axis in axes.items()})
    predicate = reduce(partial(apply, "and"), guards) if guards else None
    return Block(name, tuple(axes.values()), bound, predicate=predicate)


def _nested(loops: Sequence[For], body: Body) -> Body:
    for loop in reversed(loops):
        body = (dataclasses.replace(loop, body=body),)
    return body
