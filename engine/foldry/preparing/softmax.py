"""Opset 13 changed what the axis of a Softmax means, and ONNX's converter can miss that."""

import onnx_ir as ir

from foldry.graph.facts import axis_of, facts, operand, param, rank
from foldry.graph.operators import SOFTMAXES
from foldry.rewriting import Builder, Phase, expect, require
from foldry.rewriting.driver import rewrite
from foldry.rewriting.rule import Rule
from foldry_schemas.errors import FoldryError
from foldry_schemas.options import Options

AXIS_OPSET = 13


def move_to_last_axis(model: ir.Model) -> ir.Model:
    """A copy that normalizes only over last axes, on which all opsets agree."""
    step = Rule("opset.last-axis", _on_last_axis, SOFTMAXES, Phase.FOLD, None, True, True)
    moved, log = rewrite(model, [step], Options())
    for reason in (*log.near_misses.values(), *log.faults.values()):
        raise FoldryError(
            "cannot-comply", f"{reason}. Declare the inputs' shapes, or keep the model's opset."
        )
    return moved


def _on_last_axis(node: ir.Node, g: Builder) -> ir.Value:
    x, axis = operand(node, 0), param(node, "axis")
    known = facts(x).shape
    if axis == -1 or (known is not None and axis == len(known) - 1):
        expect("axis" not in node.attributes)  # The default changed too.
        return g.like(node, x, axis=axis)
    if g.opset < AXIS_OPSET:
        rows = g.like(node, g.op("Flatten", x, axis=axis), axis=1)
        return g.op("Reshape", rows, g.op("Shape", x))
    require(known is not None, f"{node.op_type} on axis {axis} needs a known rank to be converted")
    swap, axis = list(range(rank(x))), axis_of(node, rank(x))
    swap[axis], swap[-1] = swap[-1], axis
    return g.transpose(g.like(node, g.transpose(x, swap), axis=rank(x) - 1), swap)
