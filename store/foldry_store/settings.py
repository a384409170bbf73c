"""The service's configuration, read from `FOLDRY_*` environment variables."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import platformdirs
import psutil
from pydantic import ByteSize, Field, PositiveFloat, PositiveInt, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from foldry_schemas.problem import ServiceError
from foldry_store.names import digest

_API_KEY = re.compile(r"(?:([\w.@-]{1,64}):)?([!-9;-~]{16,})", re.ASCII)


def _most_of_the_memory() -> ByteSize:
    return ByteSize(psutil.virtual_memory().total * 9 // 10)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FOLDRY_", env_ignore_empty=True)

    redis_url: str | None = Field(default=None, pattern="^(rediss?|unix)://")
    data_dir: Path = Field(default_factory=lambda: platformdirs.user_data_path("foldry"))
    store: str | None = Field(default=None, pattern="^(s3://[^:@/]+(/[^/]+)*/?|[^:]+)$")
    store_seconds: float = Field(default=30, ge=0.1, le=10**6)
    """How long S3 may stay silent before it counts as away."""
    api_keys: Annotated[dict[str, str], NoDecode] = Field(default={}, repr=False)
    """The owner that each key stands for."""
    allowed_hosts: Annotated[list[str], NoDecode] = []
    max_upload: ByteSize = ByteSize(64 * 2**30)
    max_queue: PositiveInt = 100_000
    keep_hours: float = Field(default=7 * 24, ge=1e-4, le=10**6)
    job_seconds: PositiveFloat = 3600
    job_memory: ByteSize = Field(default_factory=_most_of_the_memory)
    drain_seconds: float = Field(default=120, ge=0, le=10**6)
    machine: str | None = None
    log_format: Literal["text", "json"] = "text"

    @property
    def keep_seconds(self) -> float:
        return self.keep_hours * 3600

    @field_validator("api_keys", mode="before")
    @classmethod
    def _read_keys(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        owners = {}
        for number, word in enumerate(given.replace(",", " ").split(), 1):
            match = _API_KEY.fullmatch(word)
            if not match or match[2] in owners:
                raise ValueError(
                    f"entry {number} must be KEY or NAME:KEY, with a key of its own that has "
                    "at least 16 characters; `openssl rand -hex 24` makes one"
                )
            owners[match[2]] = match[1] or f"key-{digest(match[2])[:16]}"
        return owners

    @field_validator("allowed_hosts", mode="before")
    @classmethod
    def _split_at_commas(cls, names: Any) -> Any:
        return names.replace(",", " ").split() if isinstance(names, str) else names

    @classmethod
    def load(cls, **overrides: Any) -> Self:
        """Read the environment. Overrides that are not None take precedence."""
        try:
            return cls(**{name: value for name, value in overrides.items() if value is not None})
        except ValidationError as error:
            mistakes = (f"FOLDRY_{str(e['loc'][0]).upper()}: {e['msg']}." for e in error.errors())
            raise ServiceError("invalid-options", " ".join(mistakes)) from None
