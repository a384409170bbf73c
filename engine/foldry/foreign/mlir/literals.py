"""Folds roundings of literals, and operators on splats, where they stand in the module.

This needs nothing of the function around them, which may be impossible to follow or to run. A
splat takes part as its one element, so its size does not matter.
"""

import math
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
import onnx_ir as ir
from torch_mlir import ir as mlir

from foldry.foreign.mlir import effects
from foldry.foreign.mlir.document import Op, Value, descendants, functions, is_used, maker, name_of
from foldry.foreign.mlir.reading.call import READERS, Manner
from foldry.foreign.mlir.reading.elementwise import CONVERSIONS, ELEMENTWISE, ROUNDINGS
from foldry.foreign.mlir.reading.operands import translate
from foldry.foreign.mlir.tensors import (
    HALVES,
    LITERAL,
    RETYPE,
    contents,
    is_splat,
    is_spread,
    new_literal,
    retyped,
    seed,
    tensor_of,
)
from foldry.foreign.translation import MISFITS, OPSET, Translation, known
from foldry.graph.evaluation import evaluate
from foldry.sites import Site
from foldry.weights import Array

_MOVING = {
    f"aten.{name}"
    for name in ["view", "reshape", "_unsafe_view", "permute", "t", "transpose.int", "unsqueeze",
                 "squeeze", "squeeze.dim", "flatten.using_ints", "expand", "broadcast_to"]
}  # fmt: skip
_FILLING = {"aten.full", "aten.zeros", "aten.ones"}
_KEEP_SPLATS = ELEMENTWISE | _MOVING | _FILLING | {"tensor_static_info_cast"}
_MOST_NEW_ELEMENTS = 1 << 16
"""How large a literal may be that is larger than all that it was computed from."""


class LiteralFolding:
    """Edits the module. `rules` are the names of the rules that may run."""

    def __init__(self, root: Op, rules: Collection[str]) -> None:
        self.sites: list[Site] = []
        self._rules, self._translation = rules, Translation()
        self._computed: list[ir.Value] = []
        self._written: list[Array] = []
        for name, function in functions(root).items():
            with root.context:
                for number, op in enumerate(_wanted(function)):
                    with suppress(*MISFITS):
                        self._fold(op, f"{name}.{number}")

    def models(self) -> tuple[ir.Model, ir.Model]:
        """One that computes each folded operator, and one that holds the literals written."""
        stored = Translation()
        literals = [stored.constant(_comparable(array)) for array in self._written]
        for value, literal in zip(self._computed, literals, strict=True):
            value.type, value.shape = literal.type, literal.shape
        return self._translation.model("f", [], self._computed), stored.model("f", [], literals)

    def _fold(self, op: Op, place: str) -> None:
        given = {value: self._array(value) for value in op.operands if tensor_of(value)}
        name, declared = name_of(op), tensor_of(op.result)
        are_splats = name in _KEEP_SPLATS and all(map(is_spread, given.values()))
        rule = "fold.splat" if are_splats else "fold.constant"
        known(rule in self._rules)
        assert declared is not None
        shapes = [array.shape for array in given.values()]
        is_elementwise = name in ELEMENTWISE
        shaping = shapes[:1] if name in CONVERSIONS else shapes
        dims = np.broadcast_shapes(*shaping) if is_elementwise else declared.static_dims
        known(not (are_splats and 0 in dims))
        if are_splats or is_elementwise:
            given = {v: seed(a) if is_spread(a) else a for v, a in given.items()}
        most = max([_MOST_NEW_ELEMENTS, *(a.size for a in given.values() if not is_spread(a))])
        known(are_splats or all(math.prod(each) <= most for each in (dims, *shapes)))
        array, result = self._evaluate(op, given, fills=are_splats and not is_elementwise)

        with mlir.InsertionPoint(op), op.location:
            whole = np.broadcast_to(array.ravel()[0] if are_splats else array, dims)
            literal = new_literal(whole)
            op.result.replace_all_uses_with(retyped(literal, op.result))
        written = self._array(literal)
        self._written.append(seed(written).reshape(array.shape) if are_splats else written)
        is_half = ir.DataType.from_numpy(array.dtype) in HALVES
        wide = self._translation.op("Cast", result, to=ir.DataType.FLOAT) if is_half else result
        self._computed.append(wide)
        self.sites.append(Site(rule, place))
        self._erase(op)

    def _evaluate(
        self, op: Op, given: dict[Value, Array], *, fills: bool
    ) -> tuple[Array, ir.Value]:
        constants = {
            value: self._translation.constant(np.array(a, order="C")) for value, a in given.items()
        }
        with self._translation.of(op, []):
            if fills and constants:
                [result] = constants.values()
            else:
                [result] = translate(
                    op, constants.__getitem__, self._translation, Manner(widens=True)
                )
            if fills and (node := result.producer()):
                result = self._translation.constant(node.attributes["value"].value)
            return _evaluated(result), result

    def _array(self, value: Value) -> Array:
        op = maker(value)
        known(op is not None and op.name in (LITERAL, RETYPE))
        assert op is not None
        return contents(op) if op.name == LITERAL else self._array(op.operands[0])

    def _erase(self, op: Op) -> None:
        """And the literals and numbers that only it read."""
        pending = {op}
        while pending:
            dead = pending.pop()
            makers = {maker(value) for value in dead.operands}
            dead.erase()
            unread = (each for each in filter(None, makers) if not any(map(is_used, each.results)))
            pending |= set(filter(effects.is_pure, unread))


def _evaluated(value: ir.Value) -> Array:
    if (node := value.producer()) is None:
        assert value.const_value is not None
        return value.const_value.numpy()
    arrays: dict[ir.Value, Any] = {v: _evaluated(v) for v in node.inputs if v is not None}
    return np.asarray(evaluate(node, arrays, {"": OPSET})[0])


def _comparable(array: Array) -> Array:
    return array.astype(np.float32) if ir.DataType.from_numpy(array.dtype) in HALVES else array


def _wanted(function: Op) -> list[Op]:
    """The operators on splats, and the roundings of constants with all that they read."""
    constants: dict[Op, bool] = {}
    """Whether each is a splat."""
    for op in descendants(function):
        if op.name == LITERAL:
            constants[op] = is_splat(op)
        elif name_of(op) in READERS and len(op.results) == 1 and effects.is_pure(op):
            makers = [maker(value) for value in op.operands if tensor_of(value)]
            lists = filter(None, (maker(v) for v in op.operands if "list<" in str(v.type)))
            is_constant = tensor_of(op.result) and all(each in constants for each in makers)
            if is_constant and all(map(effects.is_detail, lists)):
                constants[op] = name_of(op) in _KEEP_SPLATS and all(map(constants.get, makers))
    wanted: set[Op] = set()
    for op, is_one in reversed(constants.items()):
        if is_one or op in wanted or name_of(op) in ROUNDINGS:
            wanted |= {op, *map(maker, op.operands)}
    return [op for op in constants if op in wanted and op.name not in (LITERAL, RETYPE)]
