"""Files of plain text."""

import json
from collections.abc import Iterator
from io import TextIOWrapper
from pathlib import Path

from foldry.formats.errors import UnreadableError
from foldry.formats.folder import open_file


def decoded(content: bytes, errors: str = "strict") -> str:
    """UTF-8, or UTF-16 as PowerShell redirects into, without a byte order mark."""
    return content.decode(json.detect_encoding(content), errors)


def read_lines(path: Path) -> Iterator[str]:
    """The lines of a file of any size, decoded likewise. What is not text is replaced."""
    with open_file(path) as file:
        encoding = json.detect_encoding(file.read(4))
        file.seek(0)
        with TextIOWrapper(file, encoding, "replace") as lines:
            yield from lines


def read_text(path: Path, most_bytes: int) -> str:
    """A file's text, with its line endings as they are."""
    with open_file(path) as file:
        content = file.read(most_bytes + 1)
    if len(content) > most_bytes:
        raise UnreadableError(f"is larger than {most_bytes >> 20} MB. Split it.", "limit-exceeded")
    try:
        return decoded(content)
    except UnicodeDecodeError as error:
        line = 1 + content.count(b"\n", 0, error.start)
        raise UnreadableError(f"is not UTF-8 text in line {line}. Save it as UTF-8.") from None
