"""What a caller orders: jobs and batches on files that the server already has."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)

from foldry_schemas.base import Document, in_sentences
from foldry_schemas.formats import FILE_TYPES
from foldry_schemas.options import Device, Format, Options
from foldry_schemas.problem import ProblemCode, ServiceError

MAX_FILES = 10_000
MAX_BATCH_JOBS = 10_000
_MOST_MISTAKES = 5
_MAX_FOLDER_DEPTH = 32
_MAX_NAME_BYTES = 255
_MAX_PATH_BYTES = 2048
_MAX_RESULT_NAME_BYTES = 240  # Leaves room for the suffix of its data file.


def _relative_path(name: str) -> str:
    parts = name.split("/")
    if {"", ".", ".."} & set(parts) or "\0" in name or len(parts) > _MAX_FOLDER_DEPTH:
        raise ValueError(f"{name!r} is not a file name or a plain relative path; rename the file")
    too_long = any(len(part.encode()) > _MAX_NAME_BYTES for part in parts)
    if too_long or len(name.encode()) > _MAX_PATH_BYTES:
        raise ValueError(f"the name {name!r} is too long; rename the file")
    return name


def fitted_name(name: str) -> str:
    """A valid name for a model of a batch, so that none is refused for what it is called."""
    with suppress(ValueError):
        return _relative_path(name)
    file_name = PurePosixPath(name.replace("\0", "")).name
    end = file_name.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore")  # It has the suffix.
    return end if end.strip(".") else "model"


def _result_name(name: str) -> str:
    if "/" in name or len(name.encode()) > _MAX_RESULT_NAME_BYTES:
        raise ValueError(f"give a name of at most {_MAX_RESULT_NAME_BYTES} bytes, without a folder")
    return _relative_path(name)


Sha256 = Annotated[str, StringConstraints(pattern="^[0-9a-f]{64}$")]


class _Request(Document):
    model_config = ConfigDict(extra="forbid")


class StoredFile(Document):
    """A file that jobs can name by its hash."""

    sha256: Sha256
    size_bytes: int


class File(_Request):
    """A stored file, and what it is called in this job."""

    name: Annotated[str, AfterValidator(_relative_path)]
    sha256: Sha256


class ModelFiles(_Request):
    """A model with all that belongs to it."""

    model: File
    """In a batch, its name may have folders, which the results keep."""
    data: list[File] = Field(default=[], max_length=MAX_FILES)
    """External data, each named as the model refers to it."""
    inputs: list[File] = Field(default=[], max_length=MAX_FILES)
    """Sample inputs."""

    @model_validator(mode="after")
    def _refuse_clashes(self) -> Self:
        taken = {PurePosixPath(self.file_name)}
        taken |= {folder for file in self.data for folder in PurePosixPath(file.name).parents}
        for path in (PurePosixPath(file.name) for file in self.data):
            if path in taken or path.parts[0] == self.file_name:
                raise ValueError(f"{str(path)!r} clashes with another file; send each once")
            taken.add(path)
        return self

    @property
    def file_name(self) -> str:
        return PurePosixPath(self.model.name).name

    @property
    def files(self) -> list[File]:
        return [self.model, *self.data, *self.inputs]


class Order(ModelFiles):
    """One job."""

    options: Options = Options()
    result_name: Annotated[str, AfterValidator(_result_name)] | None = None
    """The result's file name, which its data file is named after."""
    no_cache: bool = False
    """Do the job even if an identical one has been done."""

    def name_of_result(self, format: Format) -> str:
        stem = PurePosixPath(self.model.name).stem[:50]
        return self.result_name or f"{stem}.optimized{FILE_TYPES[format].suffix}"


class BatchModel(ModelFiles):
    options: Options = Options()
    """What only this model needs, such as `shape`. It takes precedence over each option set."""


class BatchOrder(_Request):
    """A job for each model, option set and device."""

    models: list[BatchModel] = Field(min_length=1, max_length=MAX_BATCH_JOBS)
    option_sets: list[Options] = Field(default=[Options()], min_length=1)
    devices: list[Device] = []
    """By default, each option set's own."""
    no_cache: bool = False

    @property
    def files(self) -> list[File]:
        return [file for model in self.models for file in model.files]


_Order = TypeVar("_Order", Order, BatchOrder)


def parse(kind: type[_Order], given: Mapping[str, Any] | bytes) -> _Order:
    """Validate a mapping or JSON text, raising an error that names the first mistakes."""
    try:
        if isinstance(given, Mapping):
            return kind.model_validate(given)
        return kind.model_validate_json(given)
    except ValidationError as error:
        mistakes = error.errors()[:_MOST_MISTAKES]
    of_options = any({"options", "option_sets"} & set(each["loc"]) for each in mistakes)
    code: ProblemCode = "invalid-options" if of_options else "invalid-request"
    raise ServiceError(code, in_sentences(mistakes, whole="The order"))
