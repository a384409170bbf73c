"""Files that appear whole or not at all."""

import os
import secrets
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from foldry.formats.archive import Writer, write_zip
from foldry.formats.recognize import format_for
from foldry_schemas.errors import FoldryError
from foldry_schemas.formats import FILE_TYPES
from foldry_schemas.options import Format


def lay_out(
    path: Path, format: Format, files: Callable[[str], Mapping[str, Writer]]
) -> dict[Path, Writer]:
    """Where the files of a result go, given the first one's name. A `.zip` gets them all."""
    if path.suffix.lower() != ".zip":
        return {path.parent / name: writer for name, writer in files(path.name).items()}
    suffix = "" if format_for(path) == format else FILE_TYPES[format].suffix
    return {path: partial(write_zip, files(path.stem + suffix))}


def save(targets: Mapping[Path, Writer]) -> list[Path]:
    for target in targets:
        if os.path.exists(target) and not os.path.isfile(target):  # noqa: PTH110, PTH113
            raise cannot_write(target, "it is a folder or a device. Give a file's name")
    try:
        _write_together(targets)
    except OSError as error:
        reason = f"{error.strerror}. Choose another place"
        raise cannot_write(next(iter(targets)), reason) from error
    return list(targets)


def cannot_write(path: Path, reason: str) -> FoldryError:
    return FoldryError("invalid-options", f"Cannot write {path.name!r}: {reason}.")


def _write_together(targets: Mapping[Path, Writer]) -> None:
    drafts: dict[Path, Path] = {}
    try:
        for target, writer in targets.items():
            draft = target.with_name(f".foldry-{secrets.token_hex(8)}.tmp")
            with draft.open("xb") as file:
                drafts[target] = draft
                writer(file)
        for target in reversed(drafts):  # The model last: whoever sees it finds its data.
            drafts[target].replace(target)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
