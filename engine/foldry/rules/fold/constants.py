"""Operators on constants, computed now unless that would grow the file."""

from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from foldry.graph.evaluation import evaluate, evaluate_together
from foldry.graph.facts import (
    NotKnown,
    constant,
    dtype,
    facts,
    is_literal,
    literal,
    operands,
    optional_operand,
    static_shape,
)
from foldry.graph.operators import bodies, captures
from foldry.graph.usage import is_read, uses
from foldry.rewriting import Builder, expect, rule
from foldry.rewriting.workspace import Workspace
from foldry.rules.fold.unrounded import LONGEST_CHAIN, has_float16, has_overflowed, is_inside_chain
from foldry.weights import Array, byte_count

_NODE_BYTES = 128
"""About what a node takes in a file, with its names. A result this small is always folded."""
_MOST_NODES = 16
_MOST_PASSING_BYTES = 1 << 26
_MOST_TRIPS = 1024
# The operators whose result can be any size, however small their operands.
_GENERATORS = frozenset(
    {"AffineGrid", "BlackmanWindow", "CenterCropPad", "Col2Im", "ConstantOfShape", "DFT", "Expand",
     "HammingWindow", "HannWindow", "MaxUnpool", "MelWeightMatrix", "OneHot", "Pad", "Range",
     "Resize", "Tile", "Upsample"}
)  # fmt: skip


def _is_fixed(node: ir.Node) -> bool:
    return node.op_type not in ("Constant", "Identity") and facts(node.outputs[0]).fixed


@rule("fold.constant", when=_is_fixed, local=False)
def fold_constant(node: ir.Node, g: Builder) -> list[ir.Value | None]:
    """Compute an operator whose operands are all constant."""
    expect(not is_inside_chain(node))
    cone, leaves = _cone(node)
    budget = _NODE_BYTES * len(cone) + _freed_bytes(cone, leaves, g.workspace)
    wanted = [value for value in node.outputs if is_read(value)]
    expect(sum(_bytes(value) or 0 for value in wanted) <= budget)
    expect(node.meta.get("too_large_for", -1) < budget)
    node.meta["too_large_for"] = budget

    known: dict[ir.Value, Any] = {value: constant(value) for value in leaves}
    for step in cone:
        _expect_bounded(step, max(budget, _MOST_PASSING_BYTES))
    _compute(cone, known, g.workspace.model.opset_imports)
    expect(all(isinstance(known[value], np.ndarray) for value in wanted))
    expect(not any(has_overflowed(known[value], node, leaves) for value in wanted))
    expect(sum(_stored_bytes(known[value]) for value in wanted) <= budget)
    for value in leaves:
        value.meta["duplicates"] = value.meta.get("duplicates", 0) - _own_copies(value, cone)
    return [_stored(known[value], g) if value in wanted else None for value in node.outputs]


def _compute(cone: list[ir.Node], known: dict[ir.Value, Any], opsets: dict[str, int]) -> None:
    if sum(map(has_float16, cone)) > 1:
        expect(all(has_float16(step) or step.op_type not in ("Div", "Mod") for step in cone))
        known.update(zip(cone[-1].outputs, evaluate_together(cone, known, opsets), strict=True))
        return
    for step in cone:
        results = _from_facts(step) or evaluate(step, known, opsets)
        known.update(zip(step.outputs, results, strict=True))


def _stored(array: Array, g: Builder) -> ir.Value:
    if array.dtype.kind != "O":
        return g.constant(array)
    return g.stored(ir.serde.deserialize_tensor(onnx.numpy_helper.from_array(array)))


def _stored_bytes(array: Array) -> int:
    return sum(map(len, array.flat)) if array.dtype.kind == "O" else array.nbytes


def _from_facts(node: ir.Node) -> list[Any] | None:
    known = [facts(value) for value in node.outputs]
    if any(k.elements is None or None in k.elements.flat for k in known):
        return None
    return [
        np.array(k.elements, dtype(v).numpy()) for k, v in zip(known, node.outputs, strict=True)
    ]


def _cone(node: ir.Node) -> tuple[list[ir.Node], list[ir.Value]]:
    """The nodes to run, in order, and the tensors they start from.

    There are several where a step on the way was too large to store, as a Range of positions is.
    """
    cone: list[ir.Node] = []
    leaves: dict[ir.Value, None] = {}
    most = LONGEST_CHAIN if has_float16(node) else _MOST_NODES

    def visit(step: ir.Node, depth: int) -> None:
        expect(depth + len(cone) < most)
        for value in (*operands(step), *captures(step)):
            if is_literal(value):
                leaves[value] = None
            elif (maker := value.producer()) is None:
                raise NotKnown
            elif maker not in cone:
                visit(maker, depth + 1)
        cone.append(step)

    visit(node, 0)
    return cone, list(leaves)


def _freed_bytes(cone: list[ir.Node], leaves: list[ir.Value], workspace: Workspace) -> int:
    gone = {cone[-1]}

    def goes(value: ir.Value) -> bool:
        return not value.is_graph_output() and all(use.node in gone for use in uses(value))

    def is_shared_out(weight: ir.Value) -> bool:
        key = _all_readers_fold, weight
        return workspace.once_a_sweep(key, lambda: _all_readers_fold(weight, workspace))

    for step in reversed(cone[:-1]):
        if all(map(goes, step.outputs)):
            gone.add(step)
    freed = 0
    for value in leaves:
        size = literal(value).nbytes
        freed += size * _own_copies(value, cone)
        if goes(value) or (size > _NODE_BYTES and len(cone) == 1 and is_shared_out(value)):
            freed += size
    return freed


def _own_copies(weight: ir.Value, cone: list[ir.Node]) -> int:
    """Where equal weights were merged: how many of them these nodes may count as theirs."""
    duplicates: int = weight.meta.get("duplicates", 0)
    return min(duplicates, sum(step.inputs.count(weight) for step in cone))


def _all_readers_fold(weight: ir.Value, workspace: Workspace) -> bool:
    """Together to no more than it takes, as slices of one weight do."""
    left = literal(weight).nbytes
    for reader in weight.consumers():
        if bodies(reader) or not all(map(is_literal, operands(reader))):
            return False
        if facts(reader.outputs[0]).dtype is None:  # The sweep has not come to it yet.
            workspace.inference.infer(reader)
        sizes = [_bytes(value) for value in reader.outputs]
        if None in sizes:
            return False
        left -= sum(size or 0 for size in sizes)
        if left < 0 or not facts(reader.outputs[0]).fixed:
            return False
    return not weight.is_graph_output()


def _bytes(value: ir.Value) -> int | None:
    try:
        element = dtype(value)
        return None if element == ir.DataType.STRING else byte_count(element, static_shape(value))
    except NotKnown:
        return None


def _expect_bounded(node: ir.Node, most_bytes: int) -> None:
    """Refuse to run what could take any amount of time or memory."""
    for value in node.outputs:
        size = _bytes(value)
        expect(node.op_type not in _GENERATORS if size is None else size <= most_bytes)
    if node.op_type == "Loop":
        expect(constant(optional_operand(node, 0)).item() <= _MOST_TRIPS)
    for body in bodies(node):
        for inner in body:
            expect(inner.op_type != "Loop")
            _expect_bounded(inner, most_bytes)
