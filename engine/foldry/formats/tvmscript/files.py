"""From a file of TVMScript to the loop IR."""

from pathlib import Path

from foldry.formats.errors import blaming
from foldry.formats.plain import read_text
from foldry.formats.tvmscript.reader import parse
from foldry.loops.ir import Module
from foldry_schemas.errors import FoldryError

_MAX_BYTES = 16 << 20


def read_module(path: Path) -> Module:
    with blaming(repr(path.name)):
        text = read_text(path, _MAX_BYTES)
    try:
        return parse(text)
    except FoldryError as error:
        raise FoldryError(error.code, f"{path.name!r}: {error}") from None
