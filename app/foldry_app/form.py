"""The forms that order a job or a batch: what their parts mean."""

import posixpath
from collections.abc import Collection
from pathlib import PurePosixPath
from typing import Any

from foldry_app.multipart import Part
from foldry_schemas.formats import FILE_TYPES, GRAPH_FORMATS
from foldry_schemas.options import Options
from foldry_schemas.order import BatchOrder, Order, fitted_name, parse
from foldry_schemas.problem import ServiceError

_MAX_TEXT_BYTES = 2**20
_GRAPH_SUFFIXES = tuple(FILE_TYPES[each].suffix for each in GRAPH_FORMATS)


def _files(description: str) -> dict[str, Any]:
    file = {"type": "string", "format": "binary", "contentMediaType": "application/octet-stream"}
    return {"type": "array", "items": file, "description": description}


_OPTIONS = {"$ref": "#/components/schemas/Options", "example": {"target": "onnx"}}
_NO_CACHE = {"type": "boolean", "description": "Do the work even if it has been done before."}
JOB_PARTS = {
    "model": _files("A model, or a zip of it with its external data. Further files are data."),
    "data": _files("External data, each file named as the model refers to it."),
    "inputs": _files("Sample inputs, as `.npz` files."),
    "options": _OPTIONS,
    "result_name": {
        "type": "string",
        "description": "The result's file name, which its data file is named after.",
        "example": "optimized.onnx",
    },
    "no_cache": _NO_CACHE,
}
BATCH_PARTS = {
    "model": _files("The models, each one file or a zip."),
    "options": {"type": "array", "items": _OPTIONS, "description": "A part for each option set."},
    "device": {"type": "array", "items": {"type": "string"}, "description": "A part for each."},
    "no_cache": _NO_CACHE,
}


def read_order(parts: list[Part]) -> Order:
    named = _by_name(parts, JOB_PARTS)
    files = [_file(part) for part in named["model"]]
    model = next((file for file in files if file["name"].endswith(_GRAPH_SUFFIXES)), files[0])
    data = [file for file in files if file is not model] + [_file(part) for part in named["data"]]
    # Whoever sends a whole folder names the data from there, and the model from beside itself.
    folder = posixpath.dirname(model["name"])
    order = {
        "model": model,
        "data": [{**file, "name": file["name"].removeprefix(f"{folder}/")} for file in data],
        "inputs": [_file(part) for part in named["inputs"]],
        "options": Options.parse(_only(named["options"]) or {}),
        "result_name": _only(named["result_name"]),
        "no_cache": _only(named["no_cache"]) or False,
    }
    return parse(Order, order)


def read_batch(parts: list[Part]) -> BatchOrder:
    named = _by_name(parts, BATCH_PARTS)
    files = [_file(part) for part in named["model"]]
    batch = {
        "models": [{"model": {**file, "name": fitted_name(file["name"])}} for file in files],
        "option_sets": [Options.parse(_text(part)) for part in named["options"]] or [Options()],
        "devices": [_text(part) for part in named["device"]],
        "no_cache": _only(named["no_cache"]) or False,
    }
    return parse(BatchOrder, batch)


def _by_name(parts: list[Part], names: Collection[str]) -> dict[str, list[Part]]:
    named: dict[str, list[Part]] = {name: [] for name in names}
    for part in parts:
        if part.name not in named:
            raise _invalid(f"Unknown part {part.name!r}; the parts are {', '.join(names)}.")
        # A browser sends the fields that were left blank, too.
        if part.filename or part.file.size:
            named[part.name].append(part)
    if not named["model"]:
        raise _invalid("The part 'model' is missing; send it as in: curl -F model=@model.onnx")
    return named


def _file(part: Part) -> dict[str, str]:
    """Folders in a name are kept, for external data, unless they lead out."""
    name = PurePosixPath(posixpath.normpath(part.filename or part.name))
    leads_out = name.is_absolute() or ".." in name.parts
    return {"name": name.name if leads_out else str(name), "sha256": part.file.sha256}


def _only(parts: list[Part]) -> str | None:
    if len(parts) > 1:
        raise _invalid(f"Send the part {parts[0].name!r} once.")
    return _text(parts[0]) if parts else None


def _text(part: Part) -> str:
    if part.file.size > _MAX_TEXT_BYTES:
        raise _invalid(f"The part {part.name!r} may hold at most 1 MiB of text.")
    try:
        return part.file.path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise _invalid(f"The part {part.name!r} must be UTF-8 text.") from None


def _invalid(message: str) -> ServiceError:
    return ServiceError("invalid-request", message)
