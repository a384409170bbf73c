"""Writes the command's files whole or not at all."""

import os
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from foldry_schemas.errors import FoldryError
from foldry_schemas.problem import ServiceError

if TYPE_CHECKING:
    from foldry_schemas.job import Artifact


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


def write_text(path: Path, text: str) -> None:
    with staged(path) as file:
        file.write_bytes(text.encode())


def place(artifact: "Artifact", out: Path, fetch: Callable[[Path], object]) -> list[Path]:
    """Write a result as `out`, with its data file beside it. `fetch` makes the artifact's file."""
    names = artifact.members
    if names and names[0] != out.name:
        raise FoldryError(
            "invalid-options",
            f"The result and its data file are named after {names[0]!r}. "
            "Save it under that name, or submit the job with another `result_name`.",
        )
    # The caller named the model; nothing else that a server sends may replace the user's files.
    if not all(name.startswith(out.name) and "/" not in name for name in names):
        raise ServiceError("unavailable", f"The server sent unexpected files: {names}.")
    with staged(out) as stand_in:
        if not names:
            fetch(stand_in)
            return [out]
        with tempfile.TemporaryDirectory(dir=stand_in.parent) as folder:
            fetch(packed := Path(folder, "artifact"))
            try:
                with zipfile.ZipFile(packed) as archive:
                    archive.extractall(stand_in.parent, names)
            except (zipfile.BadZipFile, KeyError):
                advice = "Do the job again with --no-cache."
                raise ServiceError("unavailable", f"The result is damaged. {advice}") from None
    return [out.with_name(name) for name in names]
