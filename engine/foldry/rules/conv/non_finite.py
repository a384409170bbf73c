"""Keeps NaN and infinity in their places.

A tile's outputs are computed together, so one NaN in its input spoils them all, where the direct
convolution spoils only those whose window covers it.
"""

import math
from collections.abc import Callable
from contextlib import suppress

import onnx_ir as ir

from foldry.graph.facts import Facts, NotKnown, facts, operand, operands, product
from foldry.graph.operators import captures
from foldry.graph.parameters import reduced_axes
from foldry.rewriting import Builder

_MOST_SETTINGS = 8


def unless_spoiled(
    g: Builder, conv: ir.Node, tiled: ir.Value, direct: Callable[[], ir.Value]
) -> ir.Value:
    """The tiles' result; or, if that is not all finite and the model could tell, the direct one."""
    if not (_comes_from_a_signal(operand(conv, 0)) and _keeps_its_places(conv.outputs[0])):
        return tiled
    total = g.op("ReduceSum", tiled, keepdims=0)
    either = g.op(
        "If",
        g.op("Less", g.op("Abs", total), math.inf),
        then_branch=g.body([], lambda: [tiled]),
        else_branch=g.body([], lambda: [direct()]),
    )
    return g.declare(either, facts(tiled).dtype, facts(tiled).shape)


def _comes_from_a_signal(value: ir.Value) -> bool:
    """Token ids hold no NaN, and one in a setting, such as a speed, is everywhere at once."""
    pending, seen = [value], {value}
    while pending:
        if (node := (each := pending.pop()).producer()) is not None:
            sources = {*operands(node), *captures(node)} - seen
            pending += sources
            seen |= sources
        elif each.is_graph_input() and _is_a_signal(facts(each)):
            return True
    return False


def _is_a_signal(known: Facts) -> bool:
    size = None if known.shape is None else product(known.shape)
    few = isinstance(size, int) and size <= _MOST_SETTINGS
    return not few and (known.dtype is None or known.dtype.is_floating_point())


def _keeps_its_places(value: ir.Value) -> bool:
    """Whether it can reach an output without being summed over the image, as classifiers do."""
    pending, seen = [value], {value}
    while pending:
        each = pending.pop()
        if each.is_graph_output():
            return True
        for node in each.consumers():
            if not _mixes(node):
                pending += set(node.outputs) - seen
                seen.update(node.outputs)
    return False


def _mixes(node: ir.Node) -> bool:
    if node.op_type == "ReduceMean":
        with suppress(NotKnown):
            return reduced_axes(node) == [2, 3]
    return node.op_type in ("GlobalAveragePool", "InstanceNormalization")
