"""What an unrolled recurrence does with each step's state, done for all steps at once."""

from collections.abc import Sequence

import onnx_ir as ir

from foldry.graph.facts import attribute_values, axis_of, operand, operands, param, rank, shape
from foldry.graph.operators import ELEMENTWISE, PRODUCTS, RESHAPES, SOFTMAXES
from foldry.rewriting import Builder, NoMatch, expect, is_private, made_by, producer, rule
from foldry.rules.recurrence.frames import frame_of, joined_along, run_of, unreshaped
from foldry.rules.recurrence.matrices import OPERATORS

_DEEPEST = 12


@rule("recurrence.collected-steps", "Concat")
def collected_steps(node: ir.Node, g: Builder) -> ir.Value:
    """Steps that are taken from a recurrent operator, treated alike and joined stay together."""
    parts = operands(node)
    expect(len(parts) > 1)
    return joined_along(g, _together(g, parts, _DEEPEST), axis_of(node, rank(parts[0])))


def _together(g: Builder, values: Sequence[ir.Value], depth: int) -> ir.Value:
    """The values along a new first axis, without computing any of them alone."""
    dims = shape(values[0])
    expect(depth and all(shape(value) == dims for value in values))
    frames = [frame for value in values if (frame := frame_of(value))]
    if len(frames) < len(values):
        return g.reshape(_applied_once(g, values, depth - 1), [len(values), *dims])
    expect(_is_recurrent(frames[0].sequence))
    if (run := run_of(g, frames)) is None:
        raise NoMatch
    return g.reshape(run, [len(values), *dims])


def _is_recurrent(steps: ir.Value) -> bool:
    steps = unreshaped(steps)
    if trimming := made_by(steps, "Slice"):
        steps = unreshaped(operand(trimming, 0))
    return made_by(steps, *OPERATORS) is not None


def _applied_once(g: Builder, values: Sequence[ir.Value], depth: int) -> ir.Value:
    first = producer(values[0], "Concat", *ELEMENTWISE, *PRODUCTS, *RESHAPES, *SOFTMAXES)
    nodes = [producer(value, first.op_type) for value in values]
    expect(all(map(is_private, values)) and None not in first.inputs)
    expect(all(_form(node) == _form(first) for node in nodes))
    columns = list(zip(*map(operands, nodes), strict=True))
    varying = [len({*column}) > 1 for column in columns]
    dimensions = rank(values[0])
    if first.op_type in RESHAPES:
        return _together(g, columns[0], depth)
    if first.op_type in PRODUCTS:
        expect(not any(varying[1:]) and not param(first, "transA") and rank(columns[1][0]) == 2)
        expect(all(rank(bias) < 2 or shape(bias)[0] == 1 for bias in operands(first)[2:]))
        rows = g.op("Flatten", _together(g, columns[0], depth), axis=rank(columns[0][0]))
        return g.like(first, rows, *first.inputs[1:])
    expect(first.op_type != "Clip" or not any(varying[1:]))  # Its bounds are single numbers.
    expect(any(varying) and (all(varying) or first.op_type != "Concat"))
    expect(all(rank(c[0]) == dimensions for c, own in zip(columns, varying, strict=True) if own))
    given = [
        _together(g, column, depth) if own else column[0]
        for column, own in zip(columns, varying, strict=True)
    ]
    if first.op_type in ELEMENTWISE:
        return g.like(first, *given)
    return g.like(first, *given, axis=axis_of(first, dimensions) + 1)


def _form(node: ir.Node) -> tuple[object, ...]:
    return attribute_values(node), [value is None for value in node.inputs]
