"""A rewrite that has been built, and is not in the graph yet."""

from collections.abc import Mapping
from typing import NamedTuple

import onnx_ir as ir

from foldry.rewriting import edit
from foldry.rewriting.builder import Builder
from foldry.rewriting.rule import Rule
from foldry.rewriting.workspace import Workspace


class Proposal(NamedTuple):
    g: Builder
    pairs: dict[ir.Value, ir.Value]
    """Each value that goes, with its successor."""
    in_order: bool
    """Whether the new nodes, put before the rule's node, surely follow all that they read."""


def propose(
    workspace: Workspace, rule: Rule, node: ir.Node, variant: str | None = None
) -> Proposal:
    """Run the rule. If it raises, nothing that it built remains."""
    g = Builder(workspace, rule.phase, node, variant)
    try:
        replacement = rule.rewrite(node, g)
        pairs = edit.plan(node, replacement, g)
    except BaseException:
        edit.discard(g)
        raise
    return Proposal(g, pairs, not (g.nodes and isinstance(replacement, Mapping)))
