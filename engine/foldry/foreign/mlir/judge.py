"""When torch-mlir's own compiler is asked for a function's results, and how."""

import math
import time
from collections.abc import Sequence
from functools import partial

import numpy as np
from torch_mlir import ir as mlir

from foldry.foreign.mlir import effects, running
from foldry.foreign.mlir.document import (
    Op,
    blocks,
    bytecode,
    children,
    descendants,
    is_used,
    name_of,
)
from foldry.foreign.mlir.tensors import LITERAL, tensor_of
from foldry.foreign.program import CannotRunError, run_isolated
from foldry.weights import Array

_MOST_PRODUCTS = 1 << 29
_MOST_WEIGHTS = 1 << 22
_MOST_OPERATORS = 500
_SECONDS_FOR_ONE = 60
_SECONDS_FOR_ALL = 10
"""After this long, no further function of a module is started on."""


class Judge:
    """Shared by the original and its results, so that a function runs in both or in neither."""

    def __init__(self) -> None:
        self._objections: dict[str, str | None] = {}
        self._seconds = 0.0
        self._answers: dict[tuple[Op, bytes], list[list[Array]]] = {}

    def run(self, name: str, function: Op, samples: Sequence[Sequence[Array]]) -> list[list[Array]]:
        is_first = name not in self._objections
        if is_first:
            is_late = self._seconds > _SECONDS_FOR_ALL
            late = "the time for compiling this module's functions is spent" if is_late else None
            self._objections[name] = _too_large(function, len(samples)) or late
        start = time.perf_counter()
        try:
            if objection := self._objections[name] or _unfit(function):
                raise CannotRunError(objection)
            key = function, b"".join(array.tobytes() for sample in samples for array in sample)
            if key not in self._answers:
                self._answers[key] = _run(function, samples)
            return self._answers[key]
        except CannotRunError as error:
            self._objections[name] = str(error) if is_first else self._objections[name]
            raise
        finally:
            self._seconds += time.perf_counter() - start


def _too_large(function: Op, samples: int) -> str | None:
    ops = [op for op in descendants(function) if any(map(tensor_of, op.results))]
    stored = [tensor_of(op.result) for op in ops if op.name == LITERAL]
    if (
        len(ops) - len(stored) > _MOST_OPERATORS
        or sum(tensor.size for tensor in stored if tensor) > _MOST_WEIGHTS
        or samples * sum(map(_products, ops)) > _MOST_PRODUCTS
    ):
        return "it is too large for torch-mlir's reference compiler"
    return None


def _products(op: Op) -> int:
    """Roughly how many multiplications it takes."""
    result, name = tensor_of(op.results[0]), name_of(op)
    dims = [tensor.dims or () for tensor in map(tensor_of, op.operands) if tensor]
    each: Sequence[int | None] = ()
    if len(dims) > 1 and "conv" in name:
        each = dims[1][1:]
    elif len(dims) > 1 and name.endswith(("mm", "matmul", "linear", "attention")):
        each = dims[name == "aten.addmm"][-1:]
    return (result.size if result else 1) * math.prod(dim or 1 for dim in each)


def _unfit(function: Op) -> str | None:
    ends = [*blocks(function)[0].arguments, *children(function)[-1].operands]
    tensors = [tensor_of(value) for value in ends]
    if not all(tensor and tensor.dtype and tensor.dims is not None for tensor in tensors):
        return "not all of its arguments and results are tensors of a known rank"
    for op in descendants(function):
        name = name_of(op)
        if effects.DRAWS.match(name) and not (name == "aten.dropout" and _is_off(op, 2)):
            return "it draws random numbers"
        if name in ("aten.batch_norm", "aten.native_batch_norm") and not _is_off(op, 5):
            return "torch-mlir does not compile batch normalization in training mode"
    return None


def _is_off(op: Op, position: int) -> bool:
    switch = op.operands[position].owner
    return getattr(switch, "name", "") == "torch.constant.bool" and not switch.attributes["value"]


def _run(function: Op, samples: Sequence[Sequence[Array]]) -> list[list[Array]]:
    returned = filter(None, map(tensor_of, children(function)[-1].operands))
    results = [(np.dtype(t.dtype.numpy()), len(t.dims or ())) for t in returned if t.dtype]
    answer = run_isolated(partial(running.run, alone(function), samples, results), _SECONDS_FOR_ONE)
    if isinstance(answer, str):
        raise CannotRunError(answer)
    return answer


def alone(function: Op) -> bytes:
    """A module of the function, as its entry, and of what that calls."""
    siblings = {
        op.attributes["sym_name"].value: op
        for op in children(function.parent)
        if op.name == "func.func"
    }
    reached = [function]
    for caller in reached:
        calls = (op for op in descendants(caller) if op.name == "func.call")
        callees = dict.fromkeys(siblings[op.attributes["callee"].value] for op in calls)
        reached += [callee for callee in callees if callee not in reached]
    with function.context, function.location:
        module = mlir.Module.create()
        entry, *others = (op.clone(mlir.InsertionPoint(module.body)) for op in reached)
        entry.attributes["sym_name"] = mlir.StringAttr.get(running.ENTRY)
        entry.attributes["sym_visibility"] = mlir.StringAttr.get("public")
        for op in others:
            op.attributes["sym_visibility"] = mlir.StringAttr.get("private")
    # What it says about symbolic shapes does not compile.
    for op in reversed([*descendants(module.operation)]):
        if op.name in (effects.BINDING, effects.SYMBOL) and not any(map(is_used, op.results)):
            op.erase()
    return bytecode(module.operation)
