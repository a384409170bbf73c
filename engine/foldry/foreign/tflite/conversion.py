"""A model in the other schema. Tables, fields and enumerations are matched by name."""

from dataclasses import replace
from typing import Any

import numpy as np

from foldry.foreign.tflite.container import Container
from foldry.foreign.tflite.schema import Schema, Table, field_name

_ENUMERATIONS = {
    "type": "TensorType",
    "builtinOptionsType": "BuiltinOptions",
    "builtinOptions2Type": "BuiltinOptions2",
    "detailsType": "QuantizationDetails",
    "weightsFormat": "FullyConnectedOptionsWeightsFormat",
} | dict.fromkeys(
    ("inDataType", "outDataType", "outType", "outputType", "idxOutType", "quantizedBiasType",
     "keyDtype", "valueDtype"),
    "TensorType",
)  # fmt: skip


class InconvertibleError(Exception):
    """What the other schema lacks."""


def converted(container: Container, target: Schema) -> Container:
    if container.schema is target:
        return container
    model = _Converter(container.schema, target).table(container.model)
    return replace(container, schema=target, model=model)


class _Converter:
    def __init__(self, source: Schema, target: Schema) -> None:
        self._source, self._target = source, target

    def table(self, table: Table) -> Table:
        name = type(table).__name__.removesuffix("T")
        if name == "OperatorCode":
            self._require(self._source.kind(table), "BuiltinOperator")
        if self._target.table(name) is None:
            raise self._lacks(name)
        made, defaults = self._target.make(name), vars(type(table)())
        for field, value in vars(table).items():
            if hasattr(made, own := field_name(made, field)):
                setattr(made, own, self._field(field, value))
            elif np.size(value) and not np.array_equal(value, defaults[field]):
                raise self._lacks(f"{field} in a {name}")
        return made

    def _field(self, name: str, value: Any) -> Any:
        if name in _ENUMERATIONS:
            enumeration = _ENUMERATIONS[name]
            return self._require(self._source.name(enumeration, value), enumeration)
        if isinstance(value, list):
            return [self._field(name, each) for each in value]
        return self.table(value) if hasattr(value, "Pack") else value

    def _require(self, member: str, enumeration: str) -> int:
        if (number := self._target.numbers(enumeration).get(member)) is None:
            raise self._lacks(f"{member} operator" if enumeration == "BuiltinOperator" else member)
        return number

    def _lacks(self, what: str) -> InconvertibleError:
        return InconvertibleError(f"{self._target.title} has no {what}")
