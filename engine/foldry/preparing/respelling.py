"""Spellings on which two opsets agree, for what ONNX's converter gets wrong or refuses."""

import onnx_ir as ir

from foldry.graph.facts import axis_of, facts, operand, param, rank, shape, static
from foldry.graph.operators import SOFTMAXES
from foldry.graph.parameters import END
from foldry.preparing.inferring import inferred_copy
from foldry.rewriting import Builder, Phase, expect, require
from foldry.rewriting.rule import Rule
from foldry_schemas.errors import FoldryError


def respell(model: ir.Model, opset: int) -> ir.Model:
    """The model, or a copy at the same opset that is fit to be converted to `opset`."""
    low, high = sorted((opset, model.opset_imports[""]))
    present = {node.op_type for node in model.graph.all_nodes()}
    steps = [
        Rule(
            "opset.respell", step, frozenset(on), None, Phase.FOLD, None, local=True, essential=True
        )
        for changed_in, on, step in _CHANGES
        if low < changed_in <= high and not present.isdisjoint(on)
    ]
    if not steps:
        return model
    respelled, log = inferred_copy(model, steps)
    for site, reason in (log.near_misses | log.faults).items():
        raise FoldryError(
            "cannot-comply",
            f"{site.at!r} cannot be converted to opset {opset}: {reason}. "
            "Declare the inputs' shapes, or keep the model's opset.",
        )
    return respelled


def _on_last_axis(node: ir.Node, g: Builder) -> ir.Value:
    """Before opset 13 a Softmax spans all axes from `axis` on, and that has another default."""
    x, axis = operand(node, 0), param(node, "axis")
    known = facts(x).shape
    if axis == -1 or (known is not None and axis == len(known) - 1):
        expect("axis" not in node.attributes)
        return g.like(node, x, axis=axis)
    if g.opset < 13:
        rows = g.like(node, g.op("Flatten", x, axis=axis), axis=1)
        return g.op("Reshape", rows, g.op("Shape", x))
    require(known is not None, f"{node.op_type} on axis {axis} needs a known rank")
    swap, axis = list(range(rank(x))), axis_of(node, rank(x))
    swap[axis], swap[-1] = swap[-1], axis
    return g.transpose(g.like(node, g.transpose(x, swap), axis=rank(x) - 1), swap)


def _whole_shape(node: ir.Node, g: Builder) -> ir.Value:
    expect(node.attributes)
    whole = g.like(node, operand(node, 0), start=None, end=None)
    return g.op("Slice", whole, [param(node, "start")], [param(node, "end", END)])


def _listed_split(node: ir.Node, g: Builder) -> list[ir.Value]:
    expect("num_outputs" in node.attributes)
    x = operand(node, 0)
    axis = axis_of(node, rank(x))
    sizes = [static(shape(part)[axis]) for part in node.outputs]
    return list(g.multi_op("Split", len(sizes), x, sizes, axis=axis))


_CHANGES = (
    (13, SOFTMAXES, _on_last_axis),
    (15, {"Shape"}, _whole_shape),
    (18, {"Split"}, _listed_split),
)
