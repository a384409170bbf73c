"""A batch written down as JSON."""

import json
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field, ValidationError, model_validator

from foldry.formats.errors import blaming
from foldry.formats.folder import open_file
from foldry_schemas.base import Document, in_sentences
from foldry_schemas.errors import FoldryError
from foldry_schemas.options import Device, Options


def _portable(path: str) -> str:
    if "\0" in path:
        raise ValueError("a path cannot hold a null character")
    return path.replace("\\", "/")


_Path = Annotated[str, Field(min_length=1), AfterValidator(_portable)]


class Entry(Document):
    model_config = ConfigDict(extra="forbid")

    model: _Path
    """A file or a folder."""
    inputs: list[_Path] | None = None
    options: Options = Options()

    @model_validator(mode="before")
    @classmethod
    def _from_a_path(cls, given: Any) -> Any:
        return {"model": given} if isinstance(given, str) else given


class Manifest(Document):
    """Its paths start at its own folder."""

    model_config = ConfigDict(extra="forbid")

    models: list[Entry]
    option_sets: list[Options] = Field(default=[])
    devices: list[Device] = Field(default=[])


def read_manifest(path: Path) -> Manifest:
    subject = f"The manifest {str(path)!r}"
    with blaming(subject, "invalid-options"), open_file(path) as file:
        content = file.read()
    try:
        return Manifest.model_validate(json.loads(content))
    except ValidationError as error:
        fault = f"is not valid. {in_sentences(error.errors())}"
    except UnicodeDecodeError:
        fault = "is not Unicode text. Save it as UTF-8."
    except (ValueError, RecursionError) as error:
        fault = f"is not JSON: {error}."
    raise FoldryError("invalid-options", f"{subject} {fault}")
