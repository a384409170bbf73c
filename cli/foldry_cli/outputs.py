"""Writes the command's files whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from foldry_schemas.errors import FoldryError


def check_writable(path: Path) -> None:
    """Refuse a path before the job, rather than after it."""
    folder = next(parent for parent in (*path.absolute().parents, Path("/")) if parent.exists())
    if path.exists() and not path.is_file():
        raise FoldryError("invalid-options", f"{path} is not a regular file; name a file to write.")
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise FoldryError(
            "invalid-options", f"Cannot write {path}: {folder} is not a writable folder."
        )


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a stand-in for `path`. If the block succeeds, it and its siblings move into place."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".foldry-", dir=path.parent) as folder:
        stand_in = Path(folder, path.name)
        yield stand_in
        # `path` goes last, so that whoever sees it also sees the files that it refers to.
        for file in sorted(Path(folder).iterdir(), key=lambda file: file == stand_in):
            file.replace(path.with_name(file.name))
