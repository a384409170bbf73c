"""Finds a Redis server to run, fetching one if the machine has none."""

import shutil
from pathlib import Path

import platformdirs

from foldry_cli import conda_forge
from foldry_schemas.problem import ServiceError


def find_redis() -> Path:
    if on_path := shutil.which("redis-server") or shutil.which("valkey-server"):
        return Path(on_path)
    prefix = platformdirs.user_cache_path("foldry") / "redis"
    try:
        return conda_forge.installed(prefix, ["redis-server"], "bin/redis-server")
    except conda_forge.FetchError as error:
        raise ServiceError(
            "unavailable",
            f"Could not fetch Redis from conda-forge: {error}. "
            "Install redis-server or valkey-server, or set FOLDRY_REDIS_URL.",
        ) from None
