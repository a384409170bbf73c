"""The two schemas, by the names of their tables and enumerations."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Any, Literal

Table = Any
"""An object of a schema's generated API."""

_ALIASES = {"adjX": "adjointLhs", "adjY": "adjointRhs"}
_ALIASES |= {circle: tflite for tflite, circle in _ALIASES.items()}
_LAST_SHORT_CODE = 127


class Schema:
    def __init__(self, format: Literal["tflite", "circle"], title: str, identifier: bytes) -> None:
        self.format, self.title, self.identifier = format, title, identifier

    def table(self, name: str) -> Any:
        """The class of a table's objects, or None if this schema has no such table."""
        return _definition(self.format, name, f"{name}T")

    def root(self) -> Any:
        """The class that reads a model in place."""
        return _definition(self.format, "Model", "Model")

    def make(self, table: str, /, **fields: Any) -> Table:
        made = self.table(table)()
        for name, value in fields.items():
            setattr(made, field_name(made, name), value)
        return made

    def numbers(self, enumeration: str) -> dict[str, int]:
        return _numbers(self.format, enumeration)

    def name(self, enumeration: str, number: int) -> str:
        return _names(self.format, enumeration).get(number, f"{enumeration}{number}")

    def kind(self, code: Table) -> str:
        """An operator code's name. Circle's own operators have negative numbers."""
        both = code.builtinCode, code.deprecatedBuiltinCode
        return self.name("BuiltinOperator", min(both) if min(both) < 0 else max(both))

    def code(self, kind: str, version: int) -> Table:
        number = self.numbers("BuiltinOperator")[kind]
        short = min(number, _LAST_SHORT_CODE)
        return self.make(
            "OperatorCode", builtinCode=number, deprecatedBuiltinCode=short, version=version
        )


TFLITE = Schema("tflite", "TFLite", b"TFL3")
CIRCLE = Schema("circle", "Circle", b"CIR0")


@cache
def _definition(format: str, module: str, name: str) -> Any:
    if format == "tflite":
        return getattr(import_module("ai_edge_litert.schema_py_generated"), name, None)
    try:
        return getattr(import_module(f"circle_schema.v0_10.circle.{module}"), name)
    except ModuleNotFoundError:
        return None


@cache
def _numbers(format: str, enumeration: str) -> dict[str, int]:
    members = vars(_definition(format, enumeration, enumeration))
    return {name: n for name, n in members.items() if not name.startswith("_")}


@cache
def _names(format: str, enumeration: str) -> dict[int, str]:
    return {number: name for name, number in _numbers(format, enumeration).items()}


def field_name(table: Table, name: str) -> str:
    """What the table's own schema calls a field."""
    return name if hasattr(table, name) else _ALIASES.get(name, name)


def listed(vector: Any) -> list[Any]:
    """A vector field, which may be absent, a list or an array."""
    if vector is None:
        return []
    return list(vector) if isinstance(vector, list) else list(vector.tolist())


def text(field: bytes | str | None) -> str:
    return field.decode(errors="replace") if isinstance(field, bytes) else field or ""


def calls(operator: Table) -> Iterator[tuple[str, str]]:
    """The options table and the field of each reference from an operator to subgraphs."""
    for slot in ("builtinOptions", "builtinOptions2"):
        options = getattr(operator, slot)
        for name in vars(options) if options else ():
            if "subgraph" in name.lower() or name == "calledComputations":
                yield slot, name


def callees(operator: Table) -> list[int]:
    found = [getattr(getattr(operator, slot), name) for slot, name in calls(operator)]
    return [n for each in found for n in ([each] if isinstance(each, int) else listed(each))]
