"""Protobuf's wire format, just far enough to replace the tensors inside a serialized model."""

from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

import onnx_ir as ir

Piece = bytes | ir.TensorProtocol
"""Part of a message: bytes, or a tensor that stands for its raw data."""

VARINT, DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_MAX_DEPTH = 100  # As in protobuf's own parser.

# The fields, by number, that lead from each message toward tensors.
_ROUTES = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph"},
}
_ATTRIBUTE_LISTS = {7, 8, 9}


class WireError(Exception):
    """Bytes that are not a protobuf message."""


class TooDeepError(WireError):
    """Messages are nested more deeply than protobuf parses."""


class CutShortError(WireError):
    """A field that runs past the end of its message."""

    def __init__(self, field: "Field") -> None:
        self.field = field


class Field(NamedTuple):
    """A field that lies at `start:end`, with its payload at `body:end`."""

    number: int
    kind: int
    start: int
    body: int
    end: int


def fields(file: IO[bytes], start: int, end: int) -> Iterator[Field]:
    while start < end:
        file.seek(start)
        head = file.read(20)
        tag, body = _read_varint(head, 0)
        number, kind = tag >> 3, tag & 7
        if kind == DELIMITED:
            size, body = _read_varint(head, body)
        elif kind == VARINT:
            size = _read_varint(head, body)[1] - body
        else:
            size = _FIXED_BYTES.get(kind, -1)
        if size < 0 or not number:
            raise WireError
        field = Field(number, kind, start, start + body, start + body + size)
        if field.end > end:
            raise CutShortError(field)
        yield field
        start = field.end


def _read_varint(data: bytes, start: int) -> tuple[int, int]:
    value = shift = 0
    for byte in data[start : start + 10]:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return value, start + shift // 7
    raise WireError


def _varint(value: int) -> bytes:
    data = bytearray()
    while value > 0x7F:
        data.append(value & 0x7F | 0x80)
        value >>= 7
    data.append(value)
    return bytes(data)


def size_of(pieces: list[Piece]) -> int:
    return sum(len(piece) if isinstance(piece, bytes) else piece.nbytes for piece in pieces)


def delimited(number: int, payload: list[Piece]) -> list[Piece]:
    return [_varint(number << 3 | DELIMITED) + _varint(size_of(payload)), *payload]


def read_range(file: IO[bytes], start: int, end: int) -> bytes:
    file.seek(start)
    return file.read(end - start)


def replace_tensors(
    file: IO[bytes],
    worth_entering: Callable[[Field], bool],
    replace: Callable[[Field], list[Piece] | None],
) -> list[Piece]:
    """A serialized model with some of its TensorProtos replaced, and the lengths around them."""

    def splice(message: str, start: int, end: int, depth: int) -> list[Piece]:
        if depth > _MAX_DEPTH:
            raise TooDeepError
        routes = _ROUTES[message]
        pieces: list[Piece] = []
        for field in fields(file, start, end):
            if message == "attribute" and field.number in _ATTRIBUTE_LISTS:
                break  # A tree ensemble has millions of these, and no tensor beside them.
            inner = routes.get(field.number)
            if inner is None or field.kind != DELIMITED or not worth_entering(field):
                continue
            new = (
                replace(field)
                if inner == "tensor"
                else splice(inner, field.body, field.end, depth + 1)
            )
            if new is not None:
                pieces += [read_range(file, start, field.start), *delimited(field.number, new)]
                start = field.end
        return [*pieces, read_range(file, start, end)]

    return splice("model", 0, file.seek(0, 2), 0)
