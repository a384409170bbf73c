"""What Relax text means, as far as Foldry follows it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx_ir as ir

from foldry.algebra import Int

_NAMES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
DTYPES = {name: ir.DataType.from_numpy(np.dtype(name)) for name in _NAMES.split()}


class UnfollowedError(Exception):
    """Why a statement stays as it is."""


def need(condition: object, reason: str) -> None:
    if not condition:
        raise UnfollowedError(reason)


def dtype_named(name: object) -> ir.DataType:
    need(name in DTYPES, f"the type {name} is not supported")
    return DTYPES[str(name)]


def dtype_name(dtype: ir.DataType) -> str:
    need(dtype in DTYPES.values(), f"the type {dtype.name.lower()} is not supported")
    return dtype.numpy().name


@dataclass(frozen=True)
class Tensor:
    """The type of a tensor. That of a tuple is a tuple, and None is any other."""

    dtype: ir.DataType
    dims: tuple[Int | None, ...]


class Shape(tuple[Int, ...]):
    """`R.shape([...])`."""


@dataclass(frozen=True)
class Stored:
    """A part of TVM's metadata, with the text that refers to it."""

    text: str
    content: Any
    """None where the script was printed without its metadata."""


@dataclass(eq=False)
class Call:
    """An operator with its arguments: values of the graph, literals, and sequences of both."""

    operator: str
    arguments: tuple[Any, ...]
    keywords: dict[str, Any] = field(default_factory=dict)
    result: Any = None
    """A value, or a tuple of them with None for those that the graph does not take from here."""
    dtype: ir.DataType | None = None
    """That of the first result, for a call that was read."""


def call(operator: str, *arguments: Any, **keywords: Any) -> Call:
    return Call(operator, arguments, keywords)


def values_in(term: object) -> Iterator[ir.Value]:
    if isinstance(term, ir.Value):
        yield term
    elif isinstance(term, Call):
        yield from values_in([term.arguments, [*term.keywords.values()]])
    elif isinstance(term, tuple | list):
        for part in term:
            yield from values_in(part)


def with_values(term: Any, change: Callable[[ir.Value], Any]) -> Any:
    """Of a call, the operands are changed, in the order of `values_in`."""
    if isinstance(term, Call):
        arguments = with_values(term.arguments, change)
        keywords = {key: with_values(part, change) for key, part in term.keywords.items()}
        return Call(term.operator, arguments, keywords, term.result)
    if isinstance(term, tuple | list):
        return type(term)(with_values(part, change) for part in term)
    return change(term) if isinstance(term, ir.Value) else term
