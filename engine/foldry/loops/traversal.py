"""Walking and rebuilding the loop IR."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar, cast

from foldry.loops.ir import (
    Allocate,
    Axis,
    Block,
    Body,
    Buffer,
    Const,
    Expr,
    For,
    Function,
    If,
    Let,
    Load,
    Node,
    Op,
    Store,
    Var,
)

Tree = TypeVar("Tree", bound=Node | Body)
Change = Callable[[Node], Node | Body | None]

# In the order of evaluation. Where a variable is bound, it is not a child.
_CHILDREN: dict[type, tuple[str, ...]] = {
    Var: (),
    Const: (),
    Load: ("indices",),
    Op: ("args",),
    Store: ("value", "indices"),
    Let: ("value",),
    Allocate: (),
    If: ("condition", "then", "otherwise"),
    For: ("start", "extent", "body"),
    Axis: ("start", "extent", "value"),
    Block: ("predicate", "axes", "init", "body"),
    Function: ("body",),
}


def children(node: Node) -> Iterator[Node]:
    for name in _CHILDREN[type(node)]:
        part = getattr(node, name)
        if isinstance(part, tuple):
            yield from part
        elif part is not None:
            yield part


def walk(tree: Node | tuple[Node, ...]) -> Iterator[Node]:
    """Every node, parents first. The shapes of buffers are not entered."""
    pending = list(reversed(tree)) if isinstance(tree, tuple) else [tree]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(list(children(node))))


def levels(expr: Expr) -> Iterator[list[Node]]:
    """The operands, then theirs, and so on: a way to notice in time that a tree is too large."""
    level: list[Node] = [expr]
    while level := [child for parent in level for child in children(parent)]:
        yield level


def replace(tree: Tree, change: Change) -> Tree:
    """Rebuild from the leaves up. `change` returns a node's replacement, or None to keep it.

    A statement within a body may be replaced by a tuple of any number of statements.
    """
    return cast(Tree, _replace(tree, change))


def _replace(tree: Any, change: Change) -> Any:
    if isinstance(tree, tuple):
        parts: list[Node] = []
        for old in tree:
            new = _replace(old, change)
            parts.extend(new if isinstance(new, tuple) else (new,))
        same = len(parts) == len(tree) and all(a is b for a, b in zip(parts, tree, strict=True))
        return tree if same else tuple(parts)
    changed = {
        name: new
        for name in _CHILDREN[type(tree)]
        if (old := getattr(tree, name)) is not None and (new := _replace(old, change)) is not old
    }
    node = dataclasses.replace(tree, **changed) if changed else tree
    return node if (result := change(node)) is None else result


def substitute(tree: Tree, values: Mapping[Var, Expr]) -> Tree:
    """Replace the uses of variables."""
    return replace(tree, lambda node: values.get(node) if isinstance(node, Var) else None)


def variables(tree: Node | tuple[Node, ...]) -> set[Var]:
    """The variables that are used."""
    return {node for node in walk(tree) if isinstance(node, Var)}


def read(tree: Node | tuple[Node, ...]) -> set[Buffer]:
    return {node.buffer for node in walk(tree) if isinstance(node, Load)}


def written(tree: Node | tuple[Node, ...]) -> set[Buffer]:
    return {node.buffer for node in walk(tree) if isinstance(node, Store)}


def allocated(tree: Node | tuple[Node, ...]) -> list[Buffer]:
    found: list[Buffer] = []
    for node in walk(tree):
        if isinstance(node, Function | Block):
            found.extend(node.allocations)
        elif isinstance(node, Allocate):
            found.append(node.buffer)
    return found


def sizes(function: Function) -> list[Var]:
    """The variables in the parameters' shapes that are not parameters themselves."""
    shapes = tuple(size for p in function.parameters if isinstance(p, Buffer) for size in p.shape)
    found = dict.fromkeys(node for node in walk(shapes) if isinstance(node, Var))
    return [var for var in found if var not in function.parameters]
