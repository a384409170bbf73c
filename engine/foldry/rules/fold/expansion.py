"""Leaves a tensor small for as long as what is done to it is the same for every copy."""

import onnx_ir as ir

from foldry.graph.facts import dtype, facts, is_literal, operand, operands, scalar, shape, splat
from foldry.graph.operators import ELEMENTWISE, ONE_WAY
from foldry.rewriting import Builder, expect, made_by, rule


@rule("fold.expand-later", ELEMENTWISE - ONE_WAY - {"Identity"})
def expand_later(node: ir.Node, g: Builder) -> ir.Value:
    """op(Expand(x), y) -> Expand(op(x, y)), where that leaves the operator less to do."""
    given = operands(node)
    spread = [value for value in given if _is_spread(value)]
    expect(spread and not facts(node.outputs[0]).fixed)
    # An expansion to nothing would have hidden a division by zero.
    expect(node.op_type not in ("Div", "Mod") or dtype(given[0]).is_floating_point())
    seeds = {value: _seed(g, value) for value in spread}
    small, wanted = [seeds.get(value, value) for value in given], shape(node.outputs[0])
    expect(not all(map(is_literal, small)))
    expect(
        any(
            wanted[axis] != 1 and all(shape(v)[axis] == 1 for v in small if len(shape(v)) >= -axis)
            for axis in range(-len(wanted), 0)
        )
    )
    result = g.like(node, *small)
    for value in spread:
        maker = value.producer()
        result = g.op("Expand", result, operands(maker)[-1] if maker else list(shape(value)))
    return result


def _is_spread(value: ir.Value) -> bool:
    if not is_literal(value):
        return made_by(value, "Expand", "ConstantOfShape") is not None
    is_flags = dtype(value) == ir.DataType.BOOL and set(shape(value)) - {1}
    return bool(is_flags) and scalar(value) is not None


def _seed(g: Builder, value: ir.Value) -> ir.Value:
    expand = made_by(value, "Expand")
    return operand(expand, 0) if expand else g.constant(splat(value))
