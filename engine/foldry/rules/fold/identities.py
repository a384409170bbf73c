"""Operators that return an operand as it is."""

import math

import onnx_ir as ir

from foldry.graph.facts import (
    attribute_values,
    constant,
    dtype,
    facts,
    is_constant,
    operand,
    operands,
    scalar,
    shape,
)
from foldry.graph.operators import (
    COMMUTATIVE,
    COMPARISONS,
    RESHAPES,
    SOFTMAXES,
    bodies,
    is_pure,
    signature_of,
)
from foldry.graph.parameters import cuts, padding
from foldry.graph.usage import uses
from foldry.rewriting import Builder, NoMatch, expect, producer, rule

_ROUNDINGS = ("Ceil", "Floor", "Round")
_NEUTRAL = {
    "Add": 0,
    "Sub": 0,
    "Mul": 1,
    "Div": 1,
    "Pow": 1,
    "And": True,
    "Or": False,
    "Xor": False,
}
_BLIND_TO_THE_SIGN_OF_ZERO = (
    COMPARISONS
    | SOFTMAXES
    | {"Abs", "Conv", "Exp", "Gemm", "LayerNormalization", "MatMul", "Shape", "Sigmoid"}
)
_MOST_READERS = 64


@rule("fold.identity", ("Identity", "Dropout", "Concat", "Max", "Mean", "Min", "Split", "Sum"))
def identity(node: ir.Node, g: Builder) -> ir.Value:
    """Remove Identity, Dropout outside training, and a join or split of one tensor."""
    if node.op_type == "Dropout":
        expect(is_pure(node))
    else:
        expect(len(node.outputs if node.op_type == "Split" else node.inputs) == 1)
    return operand(node, 0)


@rule("fold.same-shape", RESHAPES | {"Expand", "Pad", "Slice", "Tile"})
def same_shape(node: ir.Node, g: Builder) -> ir.Value:
    """Remove a reshape, slice, repetition or padding that changes nothing."""
    source = operand(node, 0)
    expect(shape(source) == shape(node.outputs[0]))
    if node.op_type == "Slice":
        expect(all(cut.step > 0 for cut in cuts(node).values()))
    if node.op_type == "Pad":
        expect(set(padding(node)) <= {(0, 0)})
    return source


@rule("fold.neutral-operand", _NEUTRAL)
def neutral_operand(node: ir.Node, g: Builder) -> ir.Value:
    """Remove adding 0, multiplying by 1 and the like, unless it broadcasts."""
    left, right = operands(node)
    for kept, other in [(left, right), (right, left)][: 1 + (node.op_type in COMMUTATIVE)]:
        if (number := scalar(other)) != _NEUTRAL[node.op_type]:
            continue
        expect(shape(other) == () or shape(kept) == shape(node.outputs[0]))
        # -0 + 0 is +0, and a division can tell them apart.
        if isinstance(number, float) and number == 0:
            exact = (math.copysign(1, number) < 0) == (node.op_type == "Add")
            expect(exact or not _sign_of_zero_matters(node.outputs[0], g.workspace.model.graph))
        return kept
    raise NoMatch


def _sign_of_zero_matters(value: ir.Value, main: ir.Graph) -> bool:
    reached = [value]
    for each in reached:
        if each.is_graph_output() and each.graph is not main:
            return True
        for reader, position in uses(each):
            divides = (reader.op_type, position) in (("Div", 1), ("Reciprocal", 0), ("Pow", 0))
            opaque = signature_of(reader) is None or bodies(reader)
            if divides or opaque or len(reached) > _MOST_READERS:
                return True
            if reader.op_type not in _BLIND_TO_THE_SIGN_OF_ZERO:
                reached += [result for result in reader.outputs if result not in reached]
    return False


@rule("fold.repeated-operator", (*_ROUNDINGS, "Abs", "Neg", "Not", "Relu", "Sign"))
def repeated_operator(node: ir.Node, g: Builder) -> ir.Value:
    """Cancel a double negation, and apply a rounding, Abs, Relu or Sign once."""
    source = operand(node, 0)
    inner = producer(source, *(_ROUNDINGS if node.op_type in _ROUNDINGS else [node.op_type]))
    return operand(inner, 0) if node.op_type in ("Neg", "Not") else source


@rule("fold.decided-where", "Where")
def decided_where(node: ir.Node, g: Builder) -> ir.Value:
    """Replace a Where that always gives the same operand."""
    condition, if_true, if_false = operands(node)
    taken = if_true is if_false or scalar(condition)
    expect(taken is not None and not (taken and _shows_its_zeros(node, g)))
    kept = if_true if taken else if_false
    expect(shape(kept) == shape(node.outputs[0]))
    return kept


def _shows_its_zeros(where: ir.Node, g: Builder) -> bool:
    """The runtime turns -0 into +0 if it comes from the first side."""
    result, main = where.outputs[0], g.workspace.model.graph
    return dtype(result).is_floating_point() and _sign_of_zero_matters(result, main)


@rule("fold.negated-where", "Where")
def negated_where(node: ir.Node, g: Builder) -> ir.Value:
    """Where(Not(c), a, b) -> Where(c, b, a)."""
    condition, if_true, if_false = operands(node)
    negation = producer(condition, "Not")
    expect(not _shows_its_zeros(node, g))
    return g.like(node, operand(negation, 0), if_false, if_true)


@rule("fold.same-type", ("Cast", "CastLike"))
def same_type(node: ir.Node, g: Builder) -> ir.Value:
    """Remove a Cast to the type that its operand has, and spell CastLike as Cast."""
    source = operand(node, 0)
    wanted = dtype(operand(node, 1) if node.op_type == "CastLike" else node.outputs[0])
    if facts(source).dtype == wanted:
        return source
    expect(node.op_type == "CastLike")
    return g.op("Cast", source, to=int(wanted), **attribute_values(node))


@rule("fold.gather-everything", "Gather")
def gather_everything(node: ir.Node, g: Builder) -> ir.Value:
    """Remove a Gather of every index in order."""
    source, indices = operands(node)
    expect(is_constant(indices) and len(shape(indices)) == 1)
    expect(shape(source) == shape(node.outputs[0]))
    expect(constant(indices).tolist() == list(range(constant(indices).size)))
    return source
