"""How files of each format are named and served."""

from typing import NamedTuple

from foldry_schemas.options import Format


class FileType(NamedTuple):
    suffix: str
    media_type: str
    holds: str


BINARY = "application/octet-stream"
FILE_TYPES: dict[Format, FileType] = {
    "onnx": FileType(".onnx", BINARY, "an ONNX model"),
    "onnxtxt": FileType(".onnxtxt", BINARY, "an ONNX model"),
    "tflite": FileType(".tflite", BINARY, "a TFLite or Circle model"),
    "circle": FileType(".circle", BINARY, "a TFLite or Circle model"),
    "mlir": FileType(".mlir", "text/plain", "MLIR"),
    "tvmscript": FileType(".py", "text/x-python", "TVMScript"),
    "jsonl": FileType(".jsonl", "application/jsonl", "index expressions"),
}
GRAPH_FORMATS: tuple[Format, ...] = ("onnx", "onnxtxt")
