"""From the graph IR to files, which appear whole or not at all."""

import os
import secrets
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

import onnx_ir as ir

from foldry.formats.archive import Writer, write_zip
from foldry.formats.onnx import binary, text
from foldry.formats.recognize import format_for
from foldry_schemas.errors import FoldryError
from foldry_schemas.options import Format

_INPUT_FILES = "foldry.input_files"


def write(
    model: ir.Model, path: Path, *, format: Format = "onnx", external_data: bool = False
) -> list[Path]:
    """Write a model, and return the files made, the model's first.

    Weights go to `<name>.data` when asked, and when one file would pass 2 GB. Text always holds
    its weights. A path that ends in `.zip` gets one archive with everything.
    """
    zipped = path.suffix.lower() == ".zip"
    name = path.name
    if zipped:
        name = path.stem if format_for(path) == format else f"{path.stem}.{format}"
    files = (
        text.files(model, name) if format == "onnxtxt" else binary.files(model, name, external_data)
    )
    if zipped:
        files = {path.name: partial(write_zip, files)}
    targets = {path.parent / name: writer for name, writer in files.items()}
    _check_targets(model, path, targets)
    try:
        _write_together(targets)
    except OSError as error:
        raise _cannot_write(path, f"{error.strerror}. Choose another place") from None
    return list(targets)


def protect_input(model: ir.Model, path: Path, data: Iterable[Path]) -> None:
    """Remember the input's data files, which only writing over the input itself may replace."""
    entries = {entry for file in data for entry in (_entry(file), file.resolve())}
    model.graph.meta[_INPUT_FILES] = _entry(path), entries


def _entry(path: Path) -> Path:
    """What a rename onto `path` replaces: a link itself, not the file that it points to."""
    return Path(os.path.realpath(path.parent), path.name)


def _check_targets(model: ir.Model, path: Path, targets: Iterable[Path]) -> None:
    original, its_data = model.graph.meta.get(_INPUT_FILES, (None, ()))
    for target in targets:
        if os.path.exists(target) and not os.path.isfile(target):  # noqa: PTH110, PTH113
            raise _cannot_write(target, "it is a folder or a device. Give a file's name")
        if _entry(target) in its_data and _entry(path) != original:
            reason = f"it holds the weights of {original.name!r}. Choose another name"
            raise _cannot_write(target, reason)


def _cannot_write(path: Path, reason: str) -> FoldryError:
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
