"""Writes a reduction and its epilogue as one nest of loops around a small accumulator.

Only spatial loops move, so each element still takes its terms in the same order.
"""

import dataclasses
import math
from collections.abc import Sequence
from functools import partial, reduce
from itertools import takewhile

from foldry.loops.ir import Axis, Block, Body, Buffer, Const, Expr, For, Load, Node, Store, Var
from foldry.loops.linear import size
from foldry.loops.operators import apply
from foldry.loops.rules.group import Group
from foldry.loops.rules.stage import Stage
from foldry.loops.traversal import replace, substitute, variables, walk

_UNROLLED_LOADS = 96
"""LLVM unrolls a reduction of fewer loads and keeps its total in a register, which beats a row."""
_LARGEST_LOCAL = 4096
"""TVM puts a local buffer on the stack. Larger accumulators go in its workspace."""


def fused_nest(group: Group, around: Sequence[For]) -> Body:
    outer, inner = _arranged(group.reduction)
    spatial = {loop.var for loop in group.reduction.spatial}
    tile = [loop for loop in inner if loop.var in spatial]
    accumulator = Buffer(
        f"{group.reduction.store.buffer.name}_acc",
        tuple(loop.extent for loop in tile) or (Const(1),),
        group.total.dtype,
        "local" if _iterations(tile) <= _LARGEST_LOCAL else "global",
    )
    cell = Load(accumulator, tuple(loop.var for loop in tile) or (Const(0),))
    body = phases(group, cell, inner, (*around, *outer))
    # Allocated inside the outer loops, the accumulator is private where they run in parallel.
    return _nested(
        outer, (Block(f"{group.reduction.name}_fused", (), body, (), None, (accumulator,)),)
    )


def phases(group: Group, cell: Load, loops: Sequence[For], around: Sequence[For]) -> Body:
    """Over `loops`: start the total in `cell`, accumulate it, and run the epilogue."""
    reduction = group.reduction
    assert reduction.initial is not None
    reducing = {loop.var for loop in reduction.reducing}

    def into_cell(node: Node) -> Load | None:
        return cell if isinstance(node, Load) and node.buffer is reduction.store.buffer else None

    def once_per_element(phase: str, body: Body) -> Body:
        own = [loop for loop in loops if loop.var not in reducing]
        guards = tuple(guard for guard in reduction.guards if not variables(guard) & reducing)
        block = _bound(Block(f"{reduction.name}_{phase}", (), body), guards, (*around, *own), set())
        fresh = {loop.var: Var(loop.var.name, loop.var.dtype) for loop in own}
        copies = [dataclasses.replace(loop, var=fresh[loop.var]) for loop in own]
        return _nested(copies, (substitute(block, fresh),))

    start = (Store(cell.buffer, cell.indices, reduction.initial),)
    step: Body = (*reduction.lets, Store(cell.buffer, cell.indices, reduction.store.value))
    # Where the loops stay as they were, so does `T.init`, and TVM then makes the same inner loop.
    in_block = reduction.restart is not None and reducing and list(loops) == reduction.reducing
    update = Block(
        reduction.name,
        axes=(),
        body=replace(step, into_cell),
        init=start if in_block else (),
        attributes=reduction.attributes,
    )
    return (
        *(() if in_block else once_per_element("init", start)),
        *_nested(loops, (_bound(update, reduction.guards, (*around, *loops), reducing),)),
        *once_per_element("epilogue", substitute(group.epilogue, {group.total: cell})),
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
    result = reduction.store.buffer
    loads = [n for n in walk(reduction.body) if isinstance(n, Load) and n.buffer is not result]
    if len(loads) * _iterations(reduction.reducing) < _UNROLLED_LOADS:
        return False
    return not any(loop.var in variables(load.indices[:-1]) for load in loads)


def _iterations(loops: Sequence[For]) -> float:
    counts = (size(loop.extent) for loop in loops)
    return math.prod(count if isinstance(count, int) else math.inf for count in counts)


def _bound(block: Block, guards: Sequence[Expr], loops: Sequence[For], reducing: set[Var]) -> Block:
    """The block with an axis for each loop that it depends on."""
    used = variables(block) | reducing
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
    return dataclasses.replace(
        substitute(block, {var: axis.var for var, axis in axes.items()}),
        axes=tuple(axes.values()),
        predicate=reduce(partial(apply, "and"), guards) if guards else None,
    )


def _nested(loops: Sequence[For], body: Body) -> Body:
    for loop in reversed(loops):
        body = (dataclasses.replace(loop, body=body),)
    return body
