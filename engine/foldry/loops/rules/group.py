"""Finds, by data flow, the element-wise nests that can run as a reduction's epilogue."""

from collections import Counter
from dataclasses import dataclass, field

from foldry.loops.ir import Allocate, Body, Buffer, Expr, Let, Load, Node, Statement, Store, Var
from foldry.loops.linear import same_element
from foldry.loops.rules.layout import layout, same_region
from foldry.loops.rules.stage import Stage, aligned, stage_of
from foldry.loops.traversal import read, replace, variables, walk, written
from foldry.rewriting.match import expect, require
from foldry.rewriting.rule import NearMiss

Steps = tuple[Let | Store, ...]
_IN_BETWEEN = "its reader must wait for a statement that must itself follow the reduction"


@dataclass(frozen=True)
class Group:
    reduction: Stage
    total: Var
    """Stands for the reduction's result in `epilogue`."""
    epilogue: Steps
    """For one element, in terms of the reduction's loops."""
    before: Body
    after: Body
    """The statements that follow the reduction, by the side of the fused nest on which they go."""


@dataclass
class _Effects:
    uses: set[Buffer | Var] = field(default_factory=set)
    defines: set[Buffer | Var] = field(default_factory=set)

    def add(self, body: Body) -> "_Effects":
        self.uses |= read(body) | variables(body)
        self.defines |= written(body)
        self.defines |= {s.var for s in body if isinstance(s, Let)}
        self.defines |= {s.buffer for s in body if isinstance(s, Allocate)}
        return self

    def precedes(self, later: "_Effects") -> bool:
        """Whether the two must stay in this order."""
        return bool(self.defines & (later.uses | later.defines) or self.uses & later.defines)


def accesses(tree: Node | Body) -> Counter[Buffer]:
    return Counter(node.buffer for node in walk(tree) if isinstance(node, Load | Store))


def gather(
    reduction: Stage, nest: Body, rest: Body, everywhere: Counter[Buffer], visible: set[Buffer]
) -> Group:
    """The epilogue, among `rest`, of the reduction that `nest` spells.

    `everywhere` counts the function's accesses to each buffer, and its caller sees `visible`.
    """
    result = reduction.store.buffer
    steps: Steps = ()
    before: list[Statement] = []
    after: list[Statement] = []
    fused, delayed = _Effects().add(nest), _Effects()
    inside, seen = accesses(nest), accesses(nest)
    objections: list[str] = []
    settled = (0, 0, 0)
    for position, statement in enumerate(rest):
        produced = {result, *written(steps)}
        if all(seen[buffer] == everywhere[buffer] for buffer in produced):
            break
        effects = _Effects().add((statement,))
        seen += accesses(statement)
        if effects.uses & produced:
            try:
                more = _as_epilogue(statement, reduction, steps)
                require(not delayed.precedes(effects), _IN_BETWEEN)
            except NearMiss as objection:
                objections += [str(objection)] * (result in effects.uses)
            else:
                steps += more
                fused.add((statement,))
                inside += accesses(statement)
                settled = (len(before), len(after), position + 1)
                continue
        if fused.precedes(effects) or delayed.precedes(effects):
            after.append(statement)
            delayed.add((statement,))
        else:
            before.append(statement)

    expect(steps or objections)
    _require_independent_elements(reduction)
    needed = visible | {buffer for buffer in inside if inside[buffer] < everywhere[buffer]}
    if result not in written(steps):
        require(result not in visible, "the reduction's result is a parameter of the function")
        reason = objections[0] if objections else "it is accessed outside the epilogue"
        require(result not in needed, f"the reduction's result is needed elsewhere: {reason}")
    total = Var(result.name, result.dtype)
    early, late, end = settled
    epilogue = _forwarded(steps, {result: total}, needed)
    return Group(reduction, total, epilogue, tuple(before[:early]), (*after[:late], *rest[end:]))


def _require_independent_elements(reduction: Stage) -> None:
    store = reduction.store
    require(
        _agree(reduction.body, store) and store.buffer not in read(reduction.preamble),
        "the reduction reads other elements of its own result",
    )
    if reduction.restart is not None:
        counted = layout(reduction.restart, reduction.reducing)
        require(
            counted is not None and not any(dimension.start for dimension in counted),
            "the initial value is not stored once, at the reduction's first step",
        )


def _as_epilogue(statement: Statement, reduction: Stage, earlier: Steps) -> Steps:
    """What the statement does with the element that one run of the reduction's loops finishes."""
    stage = stage_of((statement,))
    if stage is None:
        raise NearMiss("its reader is not a nest of loops around one store")
    require(not stage.initial and not stage.reducing, "its reader is not element-wise")
    stores = {s.buffer: s for s in (reduction.store, *earlier) if isinstance(s, Store)}
    loads = [n for n in walk(stage.body) if isinstance(n, Load) and n.buffer in stores]
    require(loads and not read(stage.guards), "its reader runs under a condition")
    element = stores[loads[0].buffer].indices
    made = layout(element, reduction.spatial, reduction.guards)
    taken = layout(loads[0].indices, stage.loops, stage.guards)
    if made is None:
        raise NearMiss("its elements are not each computed once, in a plain order")
    if taken is None:
        raise NearMiss("it is read at other indices, or its elements more than once")
    require(same_region(made, taken), "it is read over other extents than it is written")
    own = {loop.var for loop in (*reduction.spatial, *reduction.reducing, *stage.loops)}
    guards = (*reduction.guards, *stage.guards)
    require(all(variables(g) & own for g in guards), "it is written or read under a condition")
    require(
        layout(stage.store.indices, stage.loops) is not None,
        "its reader may store to one element more than once",
    )
    steps = aligned(stage.body, taken, element)
    require(all(_agree(steps, store) for store in stores.values()), "it is read at other indices")
    inputs = (*reduction.preamble, *reduction.body)
    require(
        stage.store.buffer not in read(inputs) - {reduction.store.buffer},
        "its reader overwrites an input of the reduction",
    )
    require(
        all(_agree((*earlier, *steps), store) for store in steps if isinstance(store, Store)),
        "its reader overwrites elements that the epilogue reads at other indices",
    )
    return steps


def _agree(body: Body, store: Store) -> bool:
    """Whether the body touches no other element of the store's buffer."""
    return all(
        same_element(node.indices, store.indices)
        for node in walk(body)
        if isinstance(node, Load | Store) and node.buffer is store.buffer
    )


def _forwarded(steps: Steps, values: dict[Buffer, Expr], needed: set[Buffer]) -> Steps:
    """Hand values from step to step in variables, and store only those that are needed."""
    forwarded: list[Let | Store] = []
    for position, step in enumerate(steps):
        later = steps[position + 1 :]
        step = replace(step, lambda n: values.get(n.buffer) if isinstance(n, Load) else None)
        # What is read before it is stored here may come from an earlier turn of an outer loop.
        needed = needed | read(step)
        if isinstance(step, Store) and step.buffer in read(later):
            var = values[step.buffer] = Var(f"{step.buffer.name}_value", step.buffer.dtype)
            forwarded.append(Let(var, step.value))
            if step.buffer in needed and step.buffer not in written(later):
                forwarded.append(Store(step.buffer, step.indices, var))
        else:
            forwarded.append(step)
    return tuple(forwarded)
