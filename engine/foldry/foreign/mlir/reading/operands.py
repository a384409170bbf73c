"""An operator together with the numbers and lists that are prepared for it."""

from collections.abc import Callable
from typing import Any

import onnx_ir as ir

from foldry.foreign.mlir.document import Op, Value, maker, name_of
from foldry.foreign.mlir.reading.call import READERS, Call, Manner
from foldry.foreign.mlir.tensors import tensor_of
from foldry.foreign.translation import Translation, known


def translate(
    op: Op, tensors: Callable[[Value], ir.Value], translation: Translation, manner: Manner
) -> list[ir.Value]:
    """The results that are read. Raises one of `MISFITS` if Foldry does not know how."""
    prepared: dict[Value, Any] = {}

    def operand(value: Value) -> Any:
        if tensor_of(value):
            return tensors(value)
        if value not in prepared:
            known(source := maker(value))
            prepared[value] = _constant(source) if _is_constant(source) else applied(source)
        return prepared[value]

    def applied(each: Op) -> Any:
        known(each is op or len(each.results) == 1)
        reader = READERS[name_of(each)]
        return reader(Call(translation, each, manner), *map(operand, each.operands))

    results = applied(op)
    results = [results] if isinstance(results, ir.Value) else list(results)
    known(all(isinstance(value, ir.Value) for value in results))
    known(len(results) >= Call(translation, op, manner).results_read)
    return list(results)


def _is_constant(op: Op) -> bool:
    return name_of(op).startswith("constant.")


def _constant(op: Op) -> Any:
    return op.attributes["value"].value if "value" in op.attributes else None
