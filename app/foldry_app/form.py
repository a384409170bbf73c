"""The form that orders a job: what its parts mean, and where their files go."""

import errno
import posixpath
from pathlib import Path, PurePosixPath
from typing import Any

from foldry_app.multipart import Part
from foldry_schemas.options import Options
from foldry_schemas.problem import ServiceError
from foldry_store.records import Order

_MAX_TEXT_BYTES = 2**20
_MAX_FOLDER_DEPTH = 32
_MAX_RESULT_NAME_BYTES = 240  # Leaves room for the suffix of its data file.


def _files(description: str) -> dict[str, Any]:
    file = {"type": "string", "format": "binary", "contentMediaType": "application/octet-stream"}
    return {"type": "array", "items": file, "description": description}


_PARTS = {
    "model": _files(
        "An ONNX model, a zip of it with its external data, TVMScript or index expressions. "
        "Further files are data."
    ),
    "data": _files("External data, each file named as the model refers to it."),
    "inputs": _files("Sample inputs, as `.npz` files."),
    "options": {"$ref": "#/components/schemas/Options", "example": {"target": "onnx"}},
    "result_name": {
        "type": "string",
        "description": "The result's file name, which its data file is named after.",
        "example": "optimized.onnx",
    },
}

OPENAPI = {
    "requestBody": {
        "required": True,
        "content": {
            "multipart/form-data": {
                "schema": {"type": "object", "required": ["model"], "properties": _PARTS},
                "encoding": {"options": {"contentType": "application/json"}},
            }
        },
    }
}


def read_order(parts: list[Part], upload: Path) -> Order:
    """Check the parts, and give the files their names inside `upload`."""
    named: dict[str, list[Part]] = {name: [] for name in _PARTS}
    for part in parts:
        if part.name not in named:
            raise _invalid(f"Unknown part {part.name!r}; the parts are {', '.join(_PARTS)}.")
        # A browser sends the fields that were left blank, too.
        if part.filename or part.path.stat().st_size:
            named[part.name].append(part)
    if not named["model"]:
        raise _invalid("The part 'model' is missing; send it as in: curl -F model=@model.onnx")

    options = Options.parse(_text(named["options"]) or {})
    for part in named["data"]:
        _place(part, upload, "model")
    return Order(
        model_files=[_place(part, upload, "model") for part in named["model"]],
        inputs=[_place(part, upload, f"inputs/{n}") for n, part in enumerate(named["inputs"])],
        options=options,
        result_name=_result_name(_text(named["result_name"])),
    )


def _text(parts: list[Part]) -> str:
    if not parts:
        return ""
    part = parts[0]
    if len(parts) > 1 or part.path.stat().st_size > _MAX_TEXT_BYTES:
        raise _invalid(f"Send the part {part.name!r} once, with at most 1 MiB of text.")
    try:
        return part.path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise _invalid(f"The part {part.name!r} must be UTF-8 text.") from None


def _result_name(name: str) -> str | None:
    too_long = len(name.encode()) > _MAX_RESULT_NAME_BYTES
    if too_long or name in (".", "..") or "/" in name or "\0" in name:
        raise _invalid(
            f"'result_name' must be a file name of at most {_MAX_RESULT_NAME_BYTES} bytes, "
            "without a folder."
        )
    return name or None


def _place(part: Part, upload: Path, folder: str) -> str:
    """Move a part into `folder`. Subfolders are kept, for external data, unless they lead out."""
    name = PurePosixPath(posixpath.normpath(part.filename or part.name))
    if name.is_absolute() or ".." in name.parts:
        name = PurePosixPath(name.name)
    if name.name in ("", "..") or "\0" in str(name) or len(name.parts) > _MAX_FOLDER_DEPTH:
        raise _invalid(f"{part.filename!r} is not a usable file name; rename the file.")
    target = upload / folder / name
    try:
        if target.exists():
            raise FileExistsError
        target.parent.mkdir(parents=True, exist_ok=True)
        part.path.rename(target)
    except (FileExistsError, NotADirectoryError):
        raise _invalid(f"{str(name)!r} clashes with another file; send each once.") from None
    except OSError as error:
        if error.errno == errno.ENAMETOOLONG:
            raise _invalid(f"The name {str(name)!r} is too long; rename the file.") from None
        raise
    return f"{folder}/{name}"


def _invalid(message: str) -> ServiceError:
    return ServiceError("invalid-request", message)
