"""From the graph IR to files."""

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import onnx_ir as ir

from foldry.formats.onnx import binary, text
from foldry.formats.saving import cannot_write, lay_out, save
from foldry_schemas.options import Format

_INPUT_FILES = "foldry.input_files"


def write(
    model: ir.Model, path: Path, *, format: Format = "onnx", external_data: bool = False
) -> list[Path]:
    """Write a model, and return the files made, the model's first.

    Weights go to `<name>.data` when asked, and when one file would pass 2 GB. Text always holds
    its weights. A path that ends in `.zip` gets one archive with everything.
    """
    if format == "onnxtxt":
        targets = lay_out(path, format, partial(text.files, model))
    else:
        targets = lay_out(path, format, lambda name: binary.files(model, name, external_data))
    _check_targets(model, path, targets)
    return save(targets)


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
        if _entry(target) in its_data and _entry(path) != original:
            reason = f"it holds the weights of {original.name!r}. Choose another name"
            raise cannot_write(target, reason)
