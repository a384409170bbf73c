"""The service's configuration, read from `FOLDRY_*` environment variables."""

from pathlib import Path
from typing import Annotated, Any, Self

import platformdirs
import psutil
from pydantic import ByteSize, Field, PositiveFloat, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from foldry_schemas.problem import ServiceError


def _most_of_the_memory() -> ByteSize:
    return ByteSize(psutil.virtual_memory().total * 9 // 10)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FOLDRY_", env_ignore_empty=True)

    redis_url: str | None = Field(default=None, pattern="^(rediss?|unix)://")
    data_dir: Path = Field(default_factory=lambda: platformdirs.user_data_path("foldry"))
    allowed_hosts: Annotated[list[str], NoDecode] = []
    max_upload: ByteSize = ByteSize(64 * 2**30)
    keep_hours: int = Field(default=7 * 24, ge=1, le=10**6)
    job_seconds: PositiveFloat = 3600
    job_memory: ByteSize = Field(default_factory=_most_of_the_memory)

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
