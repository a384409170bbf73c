"""Finds a Redis server to run, fetching one if the machine has none."""

import asyncio
import fcntl
import logging
import shutil
from pathlib import Path

import platformdirs

from foldry_schemas.problem import ServiceError

_log = logging.getLogger(__name__)


def find_redis() -> Path:
    if on_path := shutil.which("redis-server") or shutil.which("valkey-server"):
        return Path(on_path)
    cache = platformdirs.user_cache_path("foldry", ensure_exists=True)
    prefix = cache / "redis"
    program, complete = prefix / "bin" / "redis-server", prefix / ".complete"
    with (cache / "redis.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (complete.exists() and program.exists()):
            _log.info("Fetching Redis from conda-forge into %s, once", prefix)
            shutil.rmtree(prefix, ignore_errors=True)
            asyncio.run(_fetch(prefix, cache / "packages"))
            complete.touch()
    return program


async def _fetch(prefix: Path, packages: Path) -> None:
    import rattler

    try:
        records = await rattler.solve(
            ["conda-forge"], ["redis-server"], virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, cache_dir=packages, show_progress=False)
    except Exception as error:  # Rattler's errors have no common base.
        raise ServiceError(
            "unavailable",
            f"Could not fetch Redis from conda-forge: {error}. "
            "Install redis-server or valkey-server, or set FOLDRY_REDIS_URL.",
        ) from None
