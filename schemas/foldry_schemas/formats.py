"""How files of each format are named and served."""

from typing import NamedTuple

from foldry_schemas.options import Format


class FileType(NamedTuple):
    suffix: str
    media_type: str
    holds: str


FILE_TYPES: dict[Format, FileType] = {
    "onnx": FileType(".onnx", "application/octet-stream", "an ONNX model"),
    "onnxtxt": FileType(".onnxtxt", "application/octet-stream", "an ONNX model"),
    "tvmscript": FileType(".py", "text/x-python", "TensorIR"),
    "jsonl": FileType(".jsonl", "application/jsonl", "index expressions"),
}
GRAPH_FORMATS: tuple[Format, ...] = ("onnx", "onnxtxt")
