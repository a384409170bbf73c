"""`.onnx` files, read and written without holding their large tensors in memory."""

import io
from collections.abc import Sequence
from functools import cache, partial
from typing import IO

import onnx
import onnx_ir as ir
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError, EncodeError, Message
from onnx import TensorProto

from foldry.formats.archive import Writer
from foldry.formats.errors import UnreadableError, malformed
from foldry.formats.onnx import wire
from foldry.formats.onnx.encode import MARK, Detached, detach
from foldry.formats.onnx.external import OWN_FILE, refer, unrefer
from foldry.formats.onnx.limits import is_about_depth, too_deep
from foldry.formats.onnx.walk import tensors
from foldry.weights import SMALL_BYTES, StoredTensor
from foldry_schemas.errors import FoldryError

MAX_FILE_BYTES = 2**31 - 1 - 2**20
"""Protobuf's limit on a message, less a margin that its parsers need."""
PAGE_BYTES = 4096

_RAW_DATA = TensorProto.RAW_DATA_FIELD_NUMBER
# The fields whose payload, when packed, is the same as raw data, and for which types.
_SAME_AS_RAW = {
    TensorProto.FLOAT_DATA_FIELD_NUMBER: (TensorProto.FLOAT, TensorProto.COMPLEX64),
    TensorProto.DOUBLE_DATA_FIELD_NUMBER: (TensorProto.DOUBLE, TensorProto.COMPLEX128),
}
_DATA_FIELDS = {
    field.number
    for field in TensorProto.DESCRIPTOR.fields
    if field.name.endswith("_data") and field.name != "external_data"
}


def parse(file: IO[bytes], name: str) -> onnx.ModelProto:
    """Parse a model, with its large tensors as references into the file itself."""
    starts_like_a_model = file.read(1) == b"\x08"  # ir_version
    size = file.seek(0, 2)
    try:
        pieces = wire.replace_tensors(
            file, lambda field: field.end - field.body >= SMALL_BYTES, partial(_leave_data, file)
        )
        data = b"".join(piece for piece in pieces if isinstance(piece, bytes))
        proto = onnx.ModelProto.FromString(data)
    except (wire.WireError, DecodeError) as error:
        if isinstance(error, wire.TooDeepError) or is_about_depth(error):
            raise too_deep() from None
        if name.endswith((".data", "_data", ".bin")):
            complaint = "looks like a model's external data. Give the .onnx file beside it."
        elif not starts_like_a_model:
            complaint = "is not an ONNX model. Give an .onnx file, ONNX text, or a zip of either."
        elif (needed := _promised_size(file, size)) > size:
            complaint = (
                f"is truncated: it has {size:,} bytes of at least {needed:,}. "
                "Copy or download it again."
            )
        else:
            complaint = "is truncated or damaged. Copy or download it again."
        raise UnreadableError(complaint) from None
    try:
        _strict_model_type().FromString(data)
    except DecodeError:
        raise malformed("a name or a description in it is not UTF-8") from None
    return proto


def _promised_size(file: IO[bytes], size: int) -> int:
    try:
        return max(field.end for field in wire.fields(file, 0, size))
    except wire.CutShortError as error:
        return error.field.end
    except wire.WireError:
        return size


@cache
def _strict_model_type() -> type[Message]:
    """ModelProto as proto3, whose parser checks strings; proto2's hands them out as bytes."""
    schema = descriptor_pb2.FileDescriptorProto.FromString(
        onnx.ModelProto.DESCRIPTOR.file.serialized_pb
    )
    schema.syntax = "proto3"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("onnx.ModelProto"))


def _leave_data(file: IO[bytes], tensor: wire.Field) -> list[wire.Piece] | None:
    """A tensor with a reference in place of its data, if that is one run of raw bytes."""
    data = None
    for field in wire.fields(file, tensor.body, tensor.end):
        if field.number in _DATA_FIELDS:
            if data or field.kind != wire.DELIMITED:
                return None
            data = field
    if data is None or (data.number != _RAW_DATA and data.number not in _SAME_AS_RAW):
        return None
    proto = TensorProto.FromString(
        wire.read_range(file, tensor.body, data.start) + wire.read_range(file, data.end, tensor.end)
    )
    is_raw = data.number == _RAW_DATA or proto.data_type in _SAME_AS_RAW[data.number]
    if not is_raw or data.body == data.end or proto.data_location == TensorProto.EXTERNAL:
        return None
    refer(proto, OWN_FILE, data.body, data.end - data.body)
    return [proto.SerializeToString()]


def files(model: ir.Model, name: str, external_data: bool) -> dict[str, Writer]:
    """How to write the model's file, and its data file if it gets one."""
    detached = detach(model)
    if not external_data or not detached.weights:
        pieces = _inline(detached)
        if wire.size_of(pieces) <= MAX_FILE_BYTES:
            return {name: partial(_stream, pieces)}
    location = f"{name}.data"
    data = _lay_out(detached, location)
    return {name: partial(_stream, [_serialize(detached.proto)]), location: partial(_stream, data)}


def _inline(detached: Detached) -> list[wire.Piece]:
    data, mark = _serialize(detached.proto), MARK.encode()

    def put_back(field: wire.Field) -> list[wire.Piece] | None:
        proto = TensorProto.FromString(data[field.body : field.end])
        weight = detached.weight_of(proto)
        if weight is None:
            return None
        unrefer(proto)
        return [proto.SerializeToString(), *wire.delimited(_RAW_DATA, [weight])]

    return wire.replace_tensors(
        io.BytesIO(data), lambda field: data.find(mark, field.body, field.end) >= 0, put_back
    )


def _lay_out(detached: Detached, location: str) -> list[wire.Piece]:
    """Give each weight a place that a runtime can map, and return the data file's content."""
    pieces: list[wire.Piece] = []
    offsets: dict[int, int] = {}
    end = 0
    for proto in tensors(detached.proto):
        weight = detached.weight_of(proto)
        if weight is None:
            continue
        if id(weight) not in offsets:
            padding = -end % PAGE_BYTES
            pieces += [bytes(padding), weight]
            offsets[id(weight)] = end + padding
            end += padding + weight.nbytes
        refer(proto, location, offsets[id(weight)], weight.nbytes)
    return pieces


def _serialize(proto: onnx.ModelProto) -> bytes:
    try:
        data = proto.SerializeToString(deterministic=True)
        if len(data) <= MAX_FILE_BYTES:
            return data
    except EncodeError:
        pass
    raise FoldryError(
        "limit-exceeded",
        "The graph passes ONNX's limit of 2 GB even without its large weights. Split the model.",
    )


def _stream(pieces: Sequence[wire.Piece], file: IO[bytes]) -> None:
    for piece in pieces:
        if isinstance(piece, bytes):
            file.write(piece)
        elif isinstance(piece, StoredTensor):
            piece.tofile(file)
        else:
            file.write(piece.tobytes())
