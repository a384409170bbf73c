"""Opening a model and the files beside it, and nothing outside its folder."""

import os
import stat
from pathlib import Path, PureWindowsPath
from typing import IO

from foldry.formats.errors import UnreadableError


def open_file(path: Path) -> IO[bytes]:
    try:
        mode = path.stat().st_mode
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise UnreadableError("does not exist. Check the path.") from None
    if stat.S_ISDIR(mode):
        raise UnreadableError("is a folder. Give the file inside it.")
    if not stat.S_ISREG(mode):
        raise UnreadableError("is a pipe or a device. Save its content to a file first.")
    return path.open("rb")


def stays_inside(location: str) -> bool:
    """Whether a relative path stays in its folder, on every system."""
    path = PureWindowsPath(location)  # Splits at both kinds of slash.
    return bool(path.parts) and not path.anchor and ".." not in path.parts and "\0" not in location


def missing_data(location: str) -> UnreadableError:
    return UnreadableError(
        f"keeps weights in {location!r}, which is missing. Put that file beside the model; "
        "over HTTP, upload it too, or zip the two."
    )


class Folder:
    """The folder of a model's file."""

    def __init__(self, model: Path) -> None:
        self._model = model
        self.opened: dict[str, Path] = {}

    def open(self, location: str) -> IO[bytes]:
        """Open the file at a location that `stays_inside`."""
        path = self._model.parent / location
        target = _real(path)
        if not target.is_relative_to(_real(self._model.parent)) and not self._is_blob(target):
            raise UnreadableError(
                f"keeps weights in {location!r}, a link that leaves the model's folder. "
                "Put the file itself beside the model."
            )
        if not target.is_file():
            raise missing_data(location)
        self.opened[location] = path
        return target.open("rb")

    def _is_blob(self, target: Path) -> bool:
        """In a Hugging Face cache, the model and its data are links into one `blobs` folder."""
        return target.parent.name == "blobs" and target.parent == _real(self._model).parent


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Unlike Path.resolve, this survives a loop of links.
