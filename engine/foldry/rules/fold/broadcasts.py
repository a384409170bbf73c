"""Tensors that repeat their elements, which need not be written out."""

from contextlib import suppress

import numpy as np
import onnx_ir as ir

from foldry.graph.evaluation import evaluate
from foldry.graph.facts import (
    MOST_ELEMENTS,
    NotKnown,
    elements,
    is_literal,
    literal,
    operand,
    operands,
    rank,
    shape,
    splat,
)
from foldry.graph.operators import BROADCASTING, ELEMENTWISE, ONE_WAY, RESHAPES
from foldry.rewriting import Builder, NoMatch, expect, made_by, producer, rule

_REARRANGING = RESHAPES | {"Expand", "Slice", "Tile", "Transpose"}


@rule("fold.splat", (ELEMENTWISE | _REARRANGING) - {"Identity"})
def splat_of_splats(node: ir.Node, g: Builder) -> ir.Value:
    """Apply an operator to the one element that fills its operands, whatever their shape."""
    moves = node.op_type in _REARRANGING
    sources = operands(node)[:1] if moves else operands(node)
    expect(all(is_literal(v) or made_by(v, "ConstantOfShape", "Expand") for v in sources))
    spread = [v for v in sources if not is_literal(v) or literal(v).size > MOST_ELEMENTS]
    expect(spread)
    fills = {value: splat(value) for value in sources}
    [fill] = fills.values() if moves else evaluate(node, fills, g.workspace.model.opset_imports)
    expect(fill.dtype.kind in "biuf")
    return g.op("ConstantOfShape", _extents(node, spread, g), value=np.reshape(fill, 1))


def _extents(node: ir.Node, spread: list[ir.Value], g: Builder) -> ir.Value | list[int]:
    """The result's shape; from an operand's own recipe where possible, as that needs no rank."""
    result, maker = node.outputs[0], made_by(spread[0], "ConstantOfShape", "Expand")
    if maker is not None and node.op_type not in _REARRANGING:
        target = operands(maker)[-1]
        with suppress(NotKnown):
            if all(_is_scalar_or_spread_to(target, value) for value in operands(node)):
                return target
            if shape(result) == shape(spread[0]) and _fills_its_target(maker):
                return target
    return list(shape(result))  # type: ignore[arg-type]


def _is_scalar_or_spread_to(target: ir.Value, value: ir.Value) -> bool:
    if (maker := made_by(value, "ConstantOfShape", "Expand")) is None:
        return shape(value) == ()
    *seeds, extents = operands(maker)
    return extents is target and all(shape(seed) == () for seed in seeds)


def _fills_its_target(maker: ir.Node) -> bool:
    if maker.op_type == "ConstantOfShape":
        return True
    seed, target = operands(maker)
    return set(shape(seed)) <= {1} and shape(target) == (rank(maker.outputs[0]),)


@rule("fold.expand-chain", "Expand")
def expand_chain(node: ir.Node, g: Builder) -> ir.Value:
    """Do two Expands in one step, where the second names every dimension."""
    inner, extents = producer(operand(node, 0), "Expand"), operand(node, 1)
    expect(tuple(elements(extents)) == shape(node.outputs[0]))
    return g.like(node, operand(inner, 0), extents)


@rule("fold.needless-expand", BROADCASTING - ONE_WAY)
def needless_expand(node: ir.Node, g: Builder) -> ir.Value:
    """Let an operator broadcast an operand that was spread out for it."""
    given = operands(node)
    for position, value in enumerate(given):
        if (maker := made_by(value, "Expand", "ConstantOfShape")) is None:
            continue
        seed = operand(maker, 0) if maker.op_type == "Expand" else None
        shapes = [shape(v) for v in (*given[:position], seed, *given[position + 1 :]) if v]
        wanted = shape(node.outputs[0])
        if all(
            any(own[axis:][:1] == (wanted[axis],) for own in shapes if len(own) >= -axis)
            for axis in range(-len(wanted), 0)
        ):
            given[position] = seed or g.constant(splat(value))
            return g.like(node, *given)
    raise NoMatch
