"""ONNX's textual syntax."""

from typing import IO

import onnx
import onnx_ir as ir

from foldry.formats.archive import Writer
from foldry.formats.errors import UnreadableError
from foldry.formats.onnx.encode import to_proto


def parse(file: IO[bytes]) -> onnx.ModelProto:
    try:
        return onnx.parser.parse_model(file.read().decode("utf-8-sig"))
    except (onnx.parser.ParseError, UnicodeDecodeError) as error:
        raise UnreadableError(f"is not valid ONNX text: {error}") from None


def files(model: ir.Model, name: str) -> dict[str, Writer]:
    data = onnx.printer.to_text(to_proto(model)).encode()
    return {name: lambda file: file.write(data)}
