"""ONNX's textual syntax."""

import re
from typing import IO

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError

from foldry.formats.archive import Writer
from foldry.formats.errors import UnreadableError
from foldry.formats.onnx.encode import to_proto
from foldry.formats.onnx.limits import is_about_depth, too_deep
from foldry.formats.onnx.walk import tensors
from foldry.formats.plain import decoded
from foldry_schemas.errors import FoldryError

MAX_WEIGHT_BYTES = 1 << 29
"""Text takes about four times the bytes of the weights, and ONNX's parser stops at 2 GB."""
_TEXT_ERRORS = (onnx.parser.ParseError, ValueError, IndexError, RuntimeError, DecodeError)


def parse(file: IO[bytes]) -> onnx.ModelProto:
    try:
        return onnx.parser.parse_model(decoded(file.read()))
    except UnicodeDecodeError:
        raise UnreadableError("is neither an ONNX model nor UTF-8 text. Export it again.") from None
    except _TEXT_ERRORS as error:
        if is_about_depth(error):
            raise too_deep() from None
        raise UnreadableError(f"is not valid ONNX text: {_explain(error)}.") from None


def files(model: ir.Model, name: str) -> dict[str, Writer]:
    """How to write the model as text, which is read back first: the printer drops what it lacks."""
    weights = (value.const_value for g in model.graphs() for value in g.initializers.values())
    if sum(tensor.nbytes for tensor in weights if tensor is not None) > MAX_WEIGHT_BYTES:
        raise _cannot_write(f"more than {MAX_WEIGHT_BYTES >> 20} MB of weights")
    proto = to_proto(model)
    try:
        text = onnx.printer.to_text(proto)
        reread = onnx.parser.parse_model(text)
    except _TEXT_ERRORS as error:
        raise _cannot_write(f"this model ({_explain(error)})") from None
    originals, copies = list(tensors(proto)), list(tensors(reread))
    if len(copies) != len(originals):
        raise _cannot_write("every tensor in this model's attributes")
    for tensor, copy in zip(originals, copies, strict=True):
        if _content(tensor) != _content(copy):
            raise _cannot_write(f"the exact values of tensor {tensor.name!r}")
    return {name: lambda file: file.write(text.encode())}


def _content(tensor: onnx.TensorProto) -> object:
    if tensor.data_type == onnx.TensorProto.STRING:
        return list(tensor.string_data)
    array = onnx.numpy_helper.to_array(tensor).copy()
    if array.dtype.kind == "f":
        array[array != array] = float("nan")  # Text has one spelling for every NaN.
    return array.tobytes()


def _explain(error: Exception) -> str:
    """The parser's position and complaint, without the line it quotes, which may be megabytes."""
    given = error.args[0]
    text = given.decode(errors="replace") if isinstance(given, bytes) else str(error)
    if found := re.match(r"\[ParseError at position \(line: (\d+) column: (\d+)\)", text):
        return f"line {found[1]}, column {found[2]}: {text.splitlines()[-1][:200].rstrip('. ')}"
    return text[:200].rstrip(". ")


def _cannot_write(what: str) -> FoldryError:
    return FoldryError("cannot-comply", f"ONNX text cannot hold {what}. Write an .onnx file.")
