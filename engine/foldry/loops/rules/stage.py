"""A nest of loops that computes one buffer, however its blocks and initial value are spelled."""

import dataclasses
from dataclasses import dataclass, field

from foldry.loops.ir import Attributes, Block, Body, Const, Expr, For, Let, Node, Op, Store, Var
from foldry.loops.linear import same_element, size
from foldry.loops.operators import apply, cast, conjuncts
from foldry.loops.rules.layout import Layout, iteration_at, layout, same_region
from foldry.loops.traversal import Tree, read, replace, substitute, variables


@dataclass(frozen=True)
class Stage:
    """Everything is in terms of the variables of `loops`, which start at 0 and have no bodies."""

    name: str
    store: Store
    lets: tuple[Let, ...] = ()
    loops: tuple[For, ...] = ()
    guards: tuple[Expr, ...] = ()
    initial: Expr | None = None
    """What a reduction starts from."""
    restart: tuple[Expr, ...] | None = None
    """Where `initial` comes from `T.init`: it is stored whenever all of these are 0."""
    attributes: Attributes = field(default_factory=dict)

    @property
    def body(self) -> tuple[Let | Store, ...]:
        return (*self.lets, self.store)

    @property
    def preamble(self) -> tuple[Expr, ...]:
        """What is evaluated apart from the body."""
        return (*self.guards, self.initial) if self.initial else self.guards

    @property
    def spatial(self) -> list[For]:
        used = variables(self.store.indices)
        return [loop for loop in self.loops if loop.var in used]

    @property
    def reducing(self) -> list[For]:
        used = variables(self.store.indices)
        return [loop for loop in self.loops if loop.var not in used]


def stage_of(body: Body) -> Stage | None:
    """The stage that these statements amount to, or None."""
    match body:
        case (*lets, Store() as store) if all(isinstance(let, Let) for let in lets):
            return Stage(store.buffer.name, store, tuple(x for x in lets if isinstance(x, Let)))
        case (For(thread=None) as loop,):
            return (inner := stage_of(loop.body)) and _looped(inner, loop)
        case (Block(allocations=()) as block,):
            return (inner := stage_of(block.body)) and _unbound(inner, block)
        case (first, second):
            start, update = stage_of((first,)), stage_of((second,))
            return start and update and _started(update, start)
    return None


def aligned(tree: Tree, visited: Layout, element: tuple[Expr, ...]) -> Tree:
    """The code of one iteration of a nest: the one in which it visits `element`."""
    whole = {d.expression: index for d, index in zip(visited, element, strict=True) if d.digits}

    def change(node: Node) -> Expr | None:
        if isinstance(node, Var | Op) and node in whole:
            return cast(whole[node], node.dtype)
        return None

    # Whole indices first, so that they are not taken apart into digits and put together again.
    return substitute(replace(tree, change), iteration_at(visited, element))


def _looped(inner: Stage, loop: For) -> Stage | None:
    nested = tuple(deeper.extent for deeper in inner.loops)
    if loop.var in variables(nested) or read((loop.start, loop.extent)):
        return None
    start = cast(loop.start, loop.var.dtype)
    if size(loop.extent) == 1:
        return _bound(inner, {loop.var: start})
    if size(start) != 0:
        inner = _bound(inner, {loop.var: apply("add", loop.var, start)})
    header = dataclasses.replace(loop, body=(), start=Const(0, loop.var.dtype))
    return dataclasses.replace(inner, loops=(header, *inner.loops))


def _unbound(inner: Stage, block: Block) -> Stage | None:
    if inner.loops or inner.initial:
        return None
    stage = dataclasses.replace(
        inner,
        name=block.name,
        guards=(*inner.guards, *conjuncts(block.predicate)),
        attributes=block.attributes,
    )
    if block.init:
        match block.init:
            case (Store(inner.store.buffer, indices, initial),) if not inner.guards:
                if not same_element(indices, inner.store.indices):
                    return None
            case _:
                return None
        restart = tuple(apply("sub", a.var, a.start) for a in block.axes if a.kind == "reduce")
        stage = dataclasses.replace(stage, initial=initial, restart=restart)
    return _bound(stage, {axis.var: cast(axis.value, axis.var.dtype) for axis in block.axes})


def _started(update: Stage, start: Stage) -> Stage | None:
    """A reduction whose initial value is stored by the nest just before it."""
    if start.store.buffer is not update.store.buffer or not update.reducing:
        return None
    if start.initial or update.initial or start.lets or start.store.buffer in read(start.body):
        return None
    # A guard that does not depend on these loops must hold for both or for neither.
    own = {loop.var for loop in (*start.loops, *update.loops)}
    outside = [{g for g in s.guards if not variables(g) & own} for s in (start, update)]
    filled = layout(start.store.indices, start.loops, start.guards)
    updated = layout(update.store.indices, update.spatial, update.guards)
    if filled is None or updated is None or not same_region(filled, updated):
        return None
    initial = aligned(start.store.value, filled, update.store.indices)
    return dataclasses.replace(update, initial=initial) if outside[0] == outside[1] else None


def _bound(stage: Stage, values: dict[Var, Expr]) -> Stage:
    return dataclasses.replace(
        stage,
        store=substitute(stage.store, values),
        lets=substitute(stage.lets, values),
        guards=tuple(substitute(guard, values) for guard in stage.guards),
        initial=stage.initial and substitute(stage.initial, values),
        restart=stage.restart and tuple(substitute(step, values) for step in stage.restart),
    )
