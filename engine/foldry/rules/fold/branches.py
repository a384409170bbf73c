"""Control flow that is decided before the model runs."""

import onnx_ir as ir

from foldry.graph.facts import constant, operand, param
from foldry.rewriting import Builder, rule
from foldry.rewriting.inline import inline


@rule("fold.constant-branch", "If")
def constant_branch(node: ir.Node, g: Builder) -> list[ir.Value | None]:
    """Replace an If whose condition is constant with the branch that it takes."""
    taken = "then_branch" if constant(operand(node, 0)).all() else "else_branch"
    return inline(g, param(node, taken))
