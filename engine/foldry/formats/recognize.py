"""Telling what a file is: by its first bytes when reading, by its suffix when writing."""

import os
import re
from pathlib import PurePath
from typing import IO, Literal

from foldry.formats.errors import UnreadableError
from foldry_schemas.options import Format

SUFFIXES: dict[str, Format] = {".onnx": "onnx", ".onnxtxt": "onnxtxt", ".onnxtext": "onnxtxt"}

PYTORCH = "is a PyTorch checkpoint, not ONNX. Export the model with torch.onnx.export."
KERAS = "is a Keras or HDF5 file, not ONNX. Export the model with model.export(format='onnx')."
NUMPY = "holds NumPy arrays, not a model. Give it as sample inputs, beside an .onnx file."
LFS_POINTER = "is a Git LFS pointer, not the file itself. Fetch the file with `git lfs pull`."
LFS_SIGNATURE = b"version https://git-lfs"

_BOM = rb"(?:\xef\xbb\xbf)?"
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
    rb"....TFL3": "is a TFLite model, which Foldry does not read. Convert it to ONNX.",
    rb"....ORTM": "is in ONNX Runtime's own format. Give the .onnx file that it was made from.",
    rb"\x89HDF": KERAS,
    rb"\x93NUMPY": NUMPY,
    rb"\x1f\x8b\x08|.{257}ustar": "is a tar or gzip archive. Unpack it, or give a zip.",
    _BOM + rb"\s*<(?i:!doctype|html|head|body|\?xml|!--)": (
        "is a web page, probably saved by a failed download. Download the file itself."
    ),
    rb"\xff\xfe.\0|\xfe\xff\0": "is UTF-16 text. Save it as UTF-8.",
    _BOM + rb'\s*\{\s*"': "is JSON, not an ONNX model. Give the .onnx file.",
    _BOM + rb"\s*ir_version\s*:": (
        "is in protobuf's text format, not ONNX's. Load it with onnx.load and save it as .onnx."
    ),
}
_CONTROL_BYTE = rb"[\0-\x08\x0e-\x1f]"


def format_for(path: str | os.PathLike[str]) -> Format | None:
    """The format that a file's suffix asks for; that of `a.onnx.zip` is the one inside."""
    name = PurePath(path).name.lower().removesuffix(".zip")
    return SUFFIXES.get(PurePath(name).suffix)


def recognize(file: IO[bytes]) -> Format | Literal["zip"]:
    """What to read a file as. Files that users mistake for a model are refused by name."""
    head = file.read(1024)
    file.seek(0)
    if head.startswith((b"PK\3\4", b"PK\5\6")):
        return "zip"
    for signature, complaint in _LOOK_ALIKES.items():
        if re.match(signature, head, re.DOTALL):
            raise UnreadableError(complaint)
    return "onnx" if re.search(_CONTROL_BYTE, head) else "onnxtxt"
