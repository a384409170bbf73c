"""Puts a replacement into the graph, and removes what that leaves unread."""

from collections.abc import Iterable, Mapping

import onnx_ir as ir

from foldry.graph.facts import facts, is_literal, operands
from foldry.graph.operators import bodies, is_random, signature_of
from foldry.graph.usage import is_read
from foldry.rewriting.builder import Builder
from foldry.rewriting.rule import NoMatch, Replacement


def plan(node: ir.Node, replacement: Replacement, g: Builder) -> dict[ir.Value, ir.Value]:
    """Pair each value that is read with its successor, adding an Identity where names need one."""
    if isinstance(replacement, Mapping):
        pairs = dict(replacement)
    else:
        listed = [replacement] if isinstance(replacement, ir.Value) else replacement
        pairs = {
            old: new for old, new in zip(node.outputs, listed, strict=False) if new is not None
        }
        if any(is_read(value) and value not in pairs for value in node.outputs):
            raise NoMatch
    pairs = {old: new for old, new in pairs.items() if is_read(old)}
    renamed = set()
    for old, new in pairs.items():
        if old.is_graph_output():
            if new in renamed or not _can_become_output(new, old.graph):
                if node.op_type == "Identity" and node.inputs[0] is new:
                    raise NoMatch
                if g.workspace.target.objection("", "Identity", facts(old).dtype):
                    raise NoMatch
                pairs[old] = g.add(ir.Node("", "Identity", [new])).outputs[0]
            renamed.add(new)
    return pairs


def _can_become_output(value: ir.Value, graph: ir.Graph | None) -> bool:
    node = value.producer()
    if node is None or value.is_graph_output() or node.graph not in (None, graph):
        return False
    # The checker finds random and unknown operators by the names of their results.
    return node.graph is None or not (is_random(node) or signature_of(node) is None)


def commit(node: ir.Node, pairs: Mapping[ir.Value, ir.Value], g: Builder) -> set[ir.Value]:
    """Make the change, and return the values that lost a reader but remain."""
    graph, made = node.graph, set(g.nodes)
    assert graph is not None
    for value in g.altered:
        value.name = g.workspace.fresh_name()
    _insert(graph, node, pairs, g)
    for old, new in pairs.items():
        g.workspace.inference.carry_over(old, new)
        for user, position in old.uses():
            if user not in made:
                user.replace_input_with(position, new)
        if old.is_graph_output():
            _take_identity(old, new, g)
            for position, output in enumerate(graph.outputs):
                if output is old:
                    graph.outputs[position] = new
        elif new.producer() in made and not new.is_graph_output():
            _take_identity(old, new, g)
    unread = [value for new in g.nodes for value in new.outputs]
    return remove_unread([*pairs, *node.outputs, *unread, *g.constants])


def _insert(graph: ir.Graph, node: ir.Node, pairs: Mapping[ir.Value, ir.Value], g: Builder) -> None:
    if g.nodes:
        graph.insert_before(node, g.nodes)
    for old, new in pairs.items():
        if new in g.constants and old.producer() is not None:
            new.name, old.name = old.name, g.workspace.fresh_name()
    for value in g.constants:
        graph.initializers[str(value.name)] = value
    for made in g.nodes:
        g.workspace.model.opset_imports.setdefault(made.domain, 1)


def _take_identity(old: ir.Value, new: ir.Value, g: Builder) -> None:
    new.name, old.name = old.name, g.workspace.fresh_name()
    new.type, new.shape, new.doc_string = old.type, old.shape, old.doc_string
    new.metadata_props.update(old.metadata_props)


def discard(g: Builder) -> None:
    """Undo what a rule built before it refused."""
    for node in g.nodes:
        _detach(node)
    # What was only tried must not show in the result's names, or a plan would not repeat it.
    g.workspace.names_given = g.names_before


def remove_unread(candidates: Iterable[ir.Value]) -> set[ir.Value]:
    """Remove the values that nothing reads, then what only they read. Return the others."""
    pending, survivors = list(candidates), set()
    while pending:
        value = pending.pop()
        node, graph = value.producer(), value.graph
        if graph is None:
            continue
        if is_read(value):
            survivors.add(value)
        elif node is None:
            if is_literal(value):
                del graph.initializers[str(value.name)]
        elif not any(map(is_read, node.outputs)):
            pending += _detach(node)
            graph.remove(node)
    return survivors


def remove_uncalled_functions(model: ir.Model) -> None:
    called: set[ir.OperatorIdentifier] = set()
    pending = [model.graph] if model.functions else []
    while pending:
        for node in pending.pop().all_nodes():
            if (name := node.op_identifier()) in model.functions and name not in called:
                called.add(name)
                pending.append(model.functions[name].graph)
    for name in model.functions.keys() - called:
        del model.functions[name]


def _detach(node: ir.Node) -> list[ir.Value]:
    released = operands(node)
    for position in range(len(node.inputs)):
        node.replace_input_with(position, None)
    for body in bodies(node):
        for inner in body:
            released += [value for value in _detach(inner) if value.graph is not body]
    return released
