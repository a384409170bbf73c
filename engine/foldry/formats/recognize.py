"""Telling what a file is: by its first bytes when reading, by its suffix when writing."""

import codecs
import os
import re
from pathlib import Path, PurePath
from typing import IO, Literal

from foldry.formats.errors import UnreadableError, blaming
from foldry.formats.folder import open_file
from foldry.formats.plain import decoded, read_lines
from foldry_schemas.formats import FILE_TYPES, GRAPH_FORMATS
from foldry_schemas.options import Format

SUFFIXES: dict[str, Format] = {
    **{file_type.suffix: format for format, file_type in FILE_TYPES.items()},
    ".onnxtext": "onnxtxt",
}

PYTORCH = "is a PyTorch checkpoint, not ONNX. Export the model with torch.onnx.export."
KERAS = "is a Keras or HDF5 file, not ONNX. Export the model with model.export(format='onnx')."
NUMPY = "holds NumPy arrays, not a model. Give it as sample inputs, beside an .onnx file."
LFS_POINTER = "is a Git LFS pointer, not the file itself. Fetch the file with `git lfs pull`."
LFS_SIGNATURE = b"version https://git-lfs"

_LOOK_ALIKES = {
    rb"\Z": "is empty. Export or download the model again.",
    LFS_SIGNATURE: LFS_POINTER,
    rb"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46": PYTORCH,
    rb"\x80[\x02-\x05][\x95c}\](]": (
        "is a Python pickle, such as a PyTorch checkpoint, which Foldry never loads. "
        "Export the model to ONNX."
    ),
    rb'....\0\0\0\0\{\s*"': (
        "is a safetensors file, which has weights but no graph. Export the model to ONNX."
    ),
    rb"GGUF": "is a GGUF file, which has weights but no graph. Export the model to ONNX.",
    rb"....ORTM": "is in ONNX Runtime's own format. Give the .onnx file that it was made from.",
    rb"\x89HDF": KERAS,
    rb"\x93NUMPY": NUMPY,
    rb"\x1f\x8b\x08|.{257}ustar": "is a tar or gzip archive. Unpack it, or give a zip.",
    rb"\s*<(?i:!doctype|html|head|body|\?xml|!--)": (
        "is a web page, probably saved by a failed download. Download the file itself."
    ),
    rb"\s*ir_version\s*:": (
        "is in protobuf's text format, not ONNX's. Load it with onnx.load and save it as .onnx."
    ),
}
_SIGNATURES: dict[bytes, Format] = {
    rb"....TFL3": "tflite",
    rb"....CIR0": "circle",
    rb"ML\xefR": "mlir",
}
_CONTROL_BYTE = rb"[\0-\x08\x0e-\x1f]"
_JSON = rb'\s*\{\s*"'
_INDEX_EXPRESSIONS = rb'\s*\{[^\n]*"(?:expr|vars)"\s*:'
_TVMSCRIPT = (
    rb"(?m)^[ \t]*(?:@[\w.]*(?:prim_func|ir_module|function)"
    rb"|(?:# )?(?:from|import) tvm|\w+ = tvm\.ir\.load_json)\b"
)
_RELAX = r"[ \t]*@\w[\w.]*\.function\b"
_MLIR = rb'(?m)^[ \t]*(?:"?func\.func\b|"builtin\.module"|module\b[^\n(]*\{)'
_SIGNATURE_BYTES, _TEXT_BYTES = 1 << 10, 1 << 16


def format_for(path: str | os.PathLike[str]) -> Format | None:
    """The format that a file's suffix asks for; that of `a.onnx.zip` is the one inside."""
    name = PurePath(path).name.lower().removesuffix(".zip")
    return SUFFIXES.get(PurePath(name).suffix)


def format_of(path: Path) -> Format:
    """The format of what a file holds. A zip holds an ONNX model."""
    with blaming(repr(path.name or str(path))), open_file(path) as file:
        found = recognize(file, path.name)
    return "onnx" if found == "zip" else found


def holds_relax(path: Path) -> bool:
    """Whether a file of TVMScript has a Relax function."""
    return any(re.match(_RELAX, line) for line in read_lines(path))


def recognize(file: IO[bytes], name: str) -> Format | Literal["zip"]:
    """What to read a file as. Files that users mistake for a model are refused by name."""
    text = file.read(_TEXT_BYTES)
    file.seek(0)
    if text.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = decoded(text, "replace").encode()
    head = text[:_SIGNATURE_BYTES]
    if head.startswith((b"PK\3\4", b"PK\5\6")):
        return "zip"
    for signature, format in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return format
    for signature, complaint in _LOOK_ALIKES.items():
        if re.match(signature, head, re.DOTALL):
            raise UnreadableError(complaint)
    return "onnx" if re.search(_CONTROL_BYTE, head) else _recognize_text(text, format_for(name))


def _recognize_text(text: bytes, named: Format | None) -> Format:
    if re.match(_INDEX_EXPRESSIONS, text):
        return "jsonl"
    if re.search(_TVMSCRIPT, text):
        return "tvmscript"
    if re.search(_MLIR, text):
        return "mlir"
    # Text that is nothing known gets the complaint of the reader that its name suggests.
    if named and named not in GRAPH_FORMATS and not re.search(rb"\)\s*=>\s*\(", text):
        return named
    if re.match(_JSON, text):
        raise UnreadableError(
            "is JSON, not an ONNX model. Give the .onnx file, or index expressions as one object "
            'to a line, with "vars" and "expr".'
        )
    return "onnxtxt"
