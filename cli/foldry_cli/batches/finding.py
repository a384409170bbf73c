"""Finds the models in a folder, and the samples beside a model."""

import os
import zipfile
from collections.abc import Iterator
from pathlib import Path

from foldry.formats.errors import UnreadableError
from foldry.formats.folder import open_file
from foldry.formats.recognize import format_for, recognize
from foldry_schemas.formats import GRAPH_FORMATS
from foldry_schemas.options import Format

_SUFFIX_IS_NO_PROOF: tuple[Format, ...] = ("tvmscript", "jsonl")


def models_in(folder: Path, results: Path) -> list[Path]:
    """All but what is hidden or in `results`. A folder that cannot be listed is named itself."""
    found: list[Path] = []
    unlisted: list[OSError] = []
    skipped = os.path.realpath(results)
    for parent, folders, names in os.walk(folder, onerror=unlisted.append):
        folders[:] = [
            name
            for name in folders
            if not name.startswith(".") and os.path.realpath(Path(parent, name)) != skipped
        ]
        files = (Path(parent, name) for name in names if not name.startswith("."))
        found += filter(_is_model, files)
    return sorted([*found, *(Path(error.filename) for error in unlisted)])


def _is_model(path: Path) -> bool:
    """A file that is named as a model counts even if it is broken, so that someone learns of it."""
    named = format_for(path)
    if named and named not in _SUFFIX_IS_NO_PROOF:
        return True
    if not named and path.suffix.lower() != ".zip":
        return False
    try:
        with open_file(path) as file:
            if (found := recognize(file, name="")) != "zip":
                return found == named
            with zipfile.ZipFile(file) as archive:
                return any(format_for(name) in GRAPH_FORMATS for name in archive.namelist())
    except UnreadableError:
        return False
    except (OSError, zipfile.BadZipFile):
        return True  # It may be one.


class Samples:
    """`STEM.npz` and `STEM.ANYTHING.npz` belong to the model beside them with the longest stem."""

    def __init__(self) -> None:
        self._by_folder: dict[Path, dict[str, list[Path]]] = {}

    def beside(self, model: Path) -> list[Path]:
        if model.parent not in self._by_folder:
            self._by_folder[model.parent] = _by_owner(model.parent)
        return self._by_folder[model.parent].get(_stem(model), [])


def _by_owner(folder: Path) -> dict[str, list[Path]]:
    try:
        files = sorted(folder.iterdir())
    except (OSError, ValueError):
        return {}  # The model's own job will say what is wrong.
    stems = {_stem(file) for file in files if format_for(file) or file.suffix.lower() == ".zip"}
    owned: dict[str, list[Path]] = {}
    for file in files:
        if file.suffix.lower() == ".npz":
            owner = next((stem for stem in _shortened(file.stem) if stem in stems), file.stem)
            owned.setdefault(owner, []).append(file)
    return owned


def _stem(model: Path) -> str:
    is_zipped_format = model.suffix.lower() == ".zip" and format_for(model)
    return Path(model.stem).stem if is_zipped_format else model.stem


def _shortened(name: str) -> Iterator[str]:
    while name:
        yield name
        name = name.rpartition(".")[0]
