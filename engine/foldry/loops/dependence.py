"""Through which buffers the iterations of each loop may depend on one another.

Indices are enumerated, not solved, so split, fused and skewed loops need no cases of their own.
Conditions are ignored, which can only make a loop look more dependent than it is.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from foldry.loops.arithmetic import Array, numpy_type
from foldry.loops.ir import (
    Axis,
    Block,
    Body,
    Buffer,
    Expr,
    For,
    Function,
    If,
    Let,
    Load,
    Node,
    Store,
    Var,
)
from foldry.loops.lanes import Lanes
from foldry.loops.traversal import allocated, read, variables, walk
from foldry_schemas.errors import FoldryError

MAX_POINTS = 1 << 22

Binder = For | Let | Axis
Scope = tuple[Binder, ...]


@dataclass
class Dependences:
    """How the iterations of one loop share buffers."""

    local: set[Buffer]
    """Allocated inside the loop."""
    used: set[Buffer] = field(default_factory=set)
    scratch: set[Buffer] = field(default_factory=set)
    """Temporaries that only this loop uses, and in which its iterations may meet. If each writes
    before it reads, a copy for each iteration removes the dependence."""
    carried: set[Buffer] = field(default_factory=set)
    """The other buffers in which one iteration may touch what another writes."""


@dataclass(frozen=True)
class _Access:
    node: Load | Store
    scope: Scope


def dependences(function: Function, sizes: Mapping[Var, Array]) -> dict[int, Dependences]:
    """By the id of each loop, for these values of the scalar parameters and sizes."""
    accesses: dict[Buffer, list[_Access]] = defaultdict(list)
    for access in _accesses(function.body, ()):
        accesses[access.node.buffer].append(access)
    loops = (node for node in walk(function) if isinstance(node, For))
    found = {id(loop): Dependences(local=set(allocated(loop))) for loop in loops}
    for buffer, everywhere in accesses.items():
        for path, inside in _by_loop(everywhere).items():
            own = found[path[-1]]
            own.used.add(buffer)
            if buffer not in own.local and _may_conflict(inside, len(path) - 1, sizes):
                private = len(inside) == len(everywhere) and buffer not in function.parameters
                (own.scratch if private else own.carried).add(buffer)
    return found


def _accesses(body: Body, scope: Scope) -> Iterator[_Access]:
    def within(*nodes: Node | None) -> Iterator[_Access]:
        parts = walk(tuple(node for node in nodes if node is not None))
        return (_Access(part, scope) for part in parts if isinstance(part, Load | Store))

    for statement in body:
        match statement:
            case For():
                yield from within(statement.start, statement.extent)
                yield from _accesses(statement.body, (*scope, statement))
            case If():
                yield from within(statement.condition)
                yield from _accesses(statement.then, scope)
                yield from _accesses(statement.otherwise, scope)
            case Block():
                yield from within(statement.predicate, *statement.axes)
                yield from _accesses(statement.init, scope + statement.axes)
                yield from _accesses(statement.body, scope + statement.axes)
            case _:
                yield from within(statement)
                scope += (statement,) if isinstance(statement, Let) else ()


def _by_loop(accesses: list[_Access]) -> dict[tuple[int, ...], list[_Access]]:
    """The accesses in each loop, which is named by the ids of the binders down to it."""
    groups: dict[tuple[int, ...], list[_Access]] = defaultdict(list)
    for access in accesses:
        path = tuple(map(id, access.scope))
        for depth, binder in enumerate(access.scope):
            if isinstance(binder, For):
                groups[path[: depth + 1]].append(access)
    return groups


def _needed(index: Expr, scope: Scope) -> set[int] | None:
    """The places in `scope` that give the index its value. None if it depends on memory."""
    if read(index):
        return None
    wanted, places = variables(index), set()
    for place in reversed(range(len(scope))):
        if (binder := scope[place]).var in wanted:
            inputs = (binder.start, binder.extent) if isinstance(binder, For) else (binder.value,)
            if read(inputs):
                return None
            wanted = wanted - {binder.var} | variables(inputs)
            places.add(place)
    return places


def _may_conflict(accesses: list[_Access], depth: int, sizes: Mapping[Var, Array]) -> bool:
    """Whether two iterations of the loop at `depth` may meet in an element that one writes."""
    if not any(isinstance(access.node, Store) for access in accesses):
        return False
    needs = [[_needed(index, a.scope) for index in a.node.indices] for a in accesses]
    # Elements that differ in some axes differ, so only the axes that follow the loop are compared.
    axes = [
        axis
        for axis, column in enumerate(zip(*needs, strict=True))
        if None not in column and any(depth in (places or ()) for places in column)
    ]
    if not axes:
        return True
    places = [sorted({place for axis in axes for place in need[axis] or ()}) for need in needs]
    around = sorted({place for some in places for place in some if place < depth})
    scope = accesses[0].scope
    try:
        outer = _enumerate(Lanes(dict(sizes)), [scope[place] for place in around])
        loop = _enumerate(outer, [scope[depth]])
        context = np.arange(math.prod(outer.shape)).reshape(outer.shape)
        touches, room = [], MAX_POINTS
        for access, some in zip(accesses, places, strict=True):
            inner = _enumerate(loop, [access.scope[place] for place in some if place > depth], room)
            room -= math.prod(inner.shape)
            element = [inner.value(access.node.indices[axis]) for axis in axes]
            writes = np.array(isinstance(access.node, Store))
            row = (writes, loop.values[scope[depth].var], context, *element)
            touches.append([np.broadcast_to(part, inner.shape).ravel() for part in row])
    except (OverflowError, FoldryError):  # Too many points, or a division that a condition avoids.
        return True
    return _shared(*(np.concatenate(column) for column in zip(*touches, strict=True)))


def _enumerate(outer: Lanes, binders: Sequence[Binder], room: int = MAX_POINTS) -> Lanes:
    """Every value that the variables can take, and perhaps more. New axes come first."""
    lanes = Lanes(dict(outer.values), shape=outer.shape)
    for binder in binders:
        if not isinstance(binder, For):
            lanes.values[binder.var] = lanes.value(binder.value)
            continue
        start = lanes.value(binder.start).astype(np.int64)
        low = int(start.min())
        count = max(int((start + lanes.value(binder.extent)).max()) - low, 1)
        if count * math.prod(lanes.shape) > room:
            raise OverflowError
        values = np.arange(low, low + count).astype(numpy_type(binder.var.dtype))
        lanes.values[binder.var] = values.reshape(count, *[1] * len(lanes.shape))
        lanes.shape = (count, *lanes.shape)
    if math.prod(lanes.shape) > room:
        raise OverflowError
    return lanes


def _shared(writes: Array, iteration: Array, *element: Array) -> bool:
    """Whether an element that is written is touched by more than one iteration."""
    order = np.lexsort(element)
    changes = np.any([np.diff(column[order]) != 0 for column in element], axis=0)
    starts = np.flatnonzero(np.concatenate(([True], changes)))
    first, last = (end.reduceat(iteration[order], starts) for end in (np.minimum, np.maximum))
    return bool((np.logical_or.reduceat(writes[order], starts) & (first != last)).any())
