"""Goes through a function and replaces each reduction and its epilogue."""

import dataclasses
from collections.abc import Callable, Sequence

from foldry.loops.ir import Allocate, Block, Body, Buffer, For, Function, Node, Statement, Store
from foldry.loops.rules.group import Group, accesses, gather
from foldry.loops.rules.stage import Stage, stage_of
from foldry.loops.traversal import read, replace, walk
from foldry.rewriting.rule import NearMiss, NoMatch
from foldry.sites import Log, Site

Fuse = Callable[[Group, Sequence[For]], Body]
"""Writes a group, given the loops around it."""
_IRREGULAR = "the reduction is not a rectangular nest of CPU loops around one store"


def fuse_reductions(
    function: Function, fuse: Fuse, rule: str, allowed: Callable[[Site], bool], log: Log
) -> Function:
    everywhere = accesses(function)
    visible = {parameter for parameter in function.parameters if isinstance(parameter, Buffer)}

    def site(buffer: Buffer) -> Site:
        return Site(rule, f"{function.name}.{buffer.name}")

    def visit(rest: Body, around: tuple[For, ...]) -> Body:
        done: list[Statement] = []
        while rest:
            reduction, length = _leading_reduction(rest)
            nest, rest = rest[:length], rest[length:]
            if reduction is None:
                [other] = nest
                if isinstance(other, For) and other.thread is None:
                    nest = (dataclasses.replace(other, body=visit(other.body, (*around, other))),)
                for buffer in _reduced(nest):
                    if buffer in read(rest):
                        log.near_misses.setdefault(site(buffer), _IRREGULAR)
            elif allowed(at := site(reduction.store.buffer)):
                try:
                    group = gather(reduction, nest, rest, everywhere, visible)
                    nest, rest = (), (*group.before, *fuse(group, around), *group.after)
                    log.applied.append(at)
                except NearMiss as reason:
                    log.near_misses[at] = str(reason)
                except NoMatch:
                    pass
            done += nest
        return tuple(done)

    fused = dataclasses.replace(function, body=visit(function.body, ()))
    return _without(fused, everywhere.keys() - accesses(fused).keys())


def _leading_reduction(body: Body) -> tuple[Stage | None, int]:
    """The reduction that the body begins with, and how many statements spell it."""
    for length in (1, 2):
        if (stage := stage_of(body[:length])) and stage.initial:
            return stage, length
    return None, 1


def _reduced(body: Body) -> list[Buffer]:
    starts = tuple(start for node in walk(body) if isinstance(node, Block) for start in node.init)
    return [node.buffer for node in walk(starts) if isinstance(node, Store)]


def _without(function: Function, unused: set[Buffer]) -> Function:
    def change(node: Node) -> Node | Body | None:
        if isinstance(node, Function | Block):
            kept = tuple(buffer for buffer in node.allocations if buffer not in unused)
            return dataclasses.replace(node, allocations=kept)
        return () if isinstance(node, Allocate) and node.buffer in unused else None

    return replace(function, change)
