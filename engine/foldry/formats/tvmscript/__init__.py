"""TensorIR as TVMScript text. Reading walks Python's syntax tree and executes nothing."""

from foldry.formats.tvmscript.reader import parse
from foldry.formats.tvmscript.writer import write

__all__ = ["parse", "write"]
