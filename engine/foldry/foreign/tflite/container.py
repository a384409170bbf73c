"""A file's bytes to the schema's objects and back, with what lies behind the flatbuffer."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field
from typing import Any

import flatbuffers
import numpy as np

from foldry.foreign.tflite.schema import CIRCLE, TFLITE, Schema, Table, callees, listed
from foldry_schemas.errors import FoldryError

_ALIGNMENT = 16
_MOST_INSIDE = 2**31 - 2**27
"""Weights beyond this leave no room in a flatbuffer, whose offsets have 31 bits."""
_DAMAGE = (struct.error, ValueError, TypeError, IndexError, OverflowError, AssertionError)
_UNZIPPING = (zipfile.BadZipFile, zlib.error, RuntimeError, OSError, EOFError, ValueError)
_MOST_EXPANSION = 100


@dataclass(frozen=True)
class Container:
    schema: Schema
    model: Table
    """With all buffers and custom options in place, wherever the file stored them."""
    stores_outside: bool = False
    attachments: list[tuple[zipfile.ZipInfo, bytes]] = field(default_factory=list)
    """The associated files, such as labels, which are a zip archive at the file's end."""


def damaged(reason: str) -> FoldryError:
    message = f"The TFLite or Circle model is damaged: {reason}. Copy or convert it again."
    return FoldryError("invalid-model", message)


def unpack(content: bytes) -> Container:
    schema = CIRCLE if content[4:8] == CIRCLE.identifier else TFLITE
    try:
        _require_plausible(schema, content)
        model = schema.table("Model").InitFromPackedBuf(content, 0)
    except _DAMAGE:
        raise damaged("it is cut short, or points outside itself") from None
    for name in ("operatorCodes", "subgraphs", "buffers"):
        setattr(model, name, listed(getattr(model, name)))
    for graph in model.subgraphs:
        graph.tensors, graph.operators = listed(graph.tensors), listed(graph.operators)
    _require_connected(model)
    stores_outside = False
    for table, data, offset, size in _payloads(model):
        start, count = getattr(table, offset), getattr(table, size)
        if start > 1:
            if start + count > len(content):
                raise damaged("it ends before its weights do")
            table.__dict__.update({data: np.frombuffer(content, np.uint8, count, start)})
            stores_outside = True
        table.__dict__.update({offset: 0, size: 0})
    return Container(schema, model, stores_outside, _attachments(content))


def _require_plausible(schema: Schema, content: bytes) -> None:
    """Tables that overlap could describe far more objects than the file has room for."""
    root = schema.root().GetRootAs(content, 0)
    room = len(content) // 4
    for number in range(root.SubgraphsLength()):
        graph = root.Subgraphs(number)
        room -= 1 + graph.TensorsLength() + graph.OperatorsLength()
        if room < 0:
            raise ValueError


def _require_connected(model: Table) -> None:
    def within(numbers: list[int], among: list[Table], what: str, least: int = 0) -> None:
        if not all(least <= number < len(among) for number in numbers):
            raise damaged(f"it refers to {what} that it does not have")

    within([0], model.subgraphs, "a subgraph")
    within([entry.buffer for entry in listed(model.metadata)], model.buffers, "a buffer")
    within(listed(model.metadataBuffer), model.buffers, "a buffer")
    for signature in listed(model.signatureDefs):
        within([signature.subgraphIndex], model.subgraphs, "a subgraph")
        ends = [end.tensorIndex for end in listed(signature.inputs) + listed(signature.outputs)]
        within(ends, model.subgraphs[signature.subgraphIndex].tensors, "a tensor")
    for graph in model.subgraphs:
        within(listed(graph.inputs) + listed(graph.outputs), graph.tensors, "a tensor")
        within([t.buffer for t in graph.tensors if t.buffer], model.buffers, "a buffer")
        for op in graph.operators:
            within([op.opcodeIndex], model.operatorCodes, "an operator code")
            within(listed(op.inputs) + listed(op.intermediates), graph.tensors, "a tensor", -1)
            within(listed(op.outputs), graph.tensors, "a tensor")
            within(callees(op), model.subgraphs, "a subgraph")


def _payloads(model: Table) -> Iterator[tuple[Table, str, str, str]]:
    """What may be stored behind the flatbuffer, with the fields for its data, offset and size."""
    for buffer in model.buffers:
        yield buffer, "data", "offset", "size"
    for graph in model.subgraphs:
        for op in graph.operators:
            yield op, "customOptions", "largeCustomOptionsOffset", "largeCustomOptionsSize"


def _attachments(content: bytes) -> list[tuple[zipfile.ZipInfo, bytes]]:
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
    except _UNZIPPING:
        return []
    if sum(entry.file_size for entry in archive.infolist()) > _MOST_EXPANSION * len(content):
        raise damaged(f"its associated files unpack to over {_MOST_EXPANSION} times its size")
    try:
        return [(entry, archive.read(entry)) for entry in archive.infolist()]
    except _UNZIPPING:
        raise damaged("its associated files cannot be read") from None


class _AligningBuilder(flatbuffers.Builder):  # type: ignore[misc]
    """The schemas ask for aligned buffers, which the generated Python code overlooks."""

    def CreateNumpyVector(self, x: Any) -> Any:
        if x.dtype == np.uint8:
            self.Prep(_ALIGNMENT, x.nbytes)
        return super().CreateNumpyVector(x)


def pack(container: Container) -> bytes:
    model = copy(container.model)
    weights = sum(len(buffer.data) for buffer in model.buffers if buffer.data is not None)
    file = io.BytesIO()
    if container.stores_outside or weights > _MOST_INSIDE:
        _pack_outside(container.schema, model, file)
    else:
        file.write(_flatbuffer(container.schema, model, weights))
    if container.attachments:
        with zipfile.ZipFile(file, "a") as archive:
            for entry, content in container.attachments:
                archive.writestr(copy(entry), content)
    return file.getvalue()


def _flatbuffer(schema: Schema, model: Table, weights: int = 0) -> bytearray:
    builder = _AligningBuilder(weights + 2**20)
    builder.Finish(model.Pack(builder), file_identifier=schema.identifier)
    return bytearray(builder.Output())


def _pack_outside(schema: Schema, model: Table, file: io.BytesIO) -> None:
    model.buffers, model.subgraphs = [*map(copy, model.buffers)], [*map(copy, model.subgraphs)]
    for graph in model.subgraphs:
        graph.operators = [*map(copy, graph.operators)]
    # Tools look for metadata inside the flatbuffer only.
    inside = {id(model.buffers[entry.buffer]) for entry in listed(model.metadata)}
    moved = []
    for table, data, offset, size in _payloads(model):
        payload = getattr(table, data)
        if payload is not None and len(payload) and id(table) not in inside:
            table.__dict__.update({data: None, offset: 1, size: len(payload)})
            moved.append((table, offset, payload))
    file.write(_flatbuffer(schema, model))
    for table, offset, payload in moved:
        file.write(bytes(-file.tell() % _ALIGNMENT))
        setattr(table, offset, file.tell())
        file.write(payload.data)
    file.seek(0)
    file.write(_flatbuffer(schema, model))
