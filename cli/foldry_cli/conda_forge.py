"""Fetches programs from conda-forge into the user's cache, once."""

import asyncio
import fcntl
import logging
import shutil
from pathlib import Path

_log = logging.getLogger(__name__)


class FetchError(Exception):
    """The packages could not be found or downloaded."""


def installed(prefix: Path, packages: list[str], holds: str) -> Path:
    """The file in `prefix` that matches the pattern `holds`, fetching `packages` if need be."""
    prefix.parent.mkdir(parents=True, exist_ok=True)
    complete = prefix / ".complete"
    with prefix.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (complete.exists() and any(prefix.glob(holds))):
            _log.info("Fetching %s from conda-forge into %s, once", ", ".join(packages), prefix)
            shutil.rmtree(prefix, ignore_errors=True)
            asyncio.run(_fetch(prefix, packages))
            complete.touch()
    return next(prefix.glob(holds))


async def _fetch(prefix: Path, packages: list[str]) -> None:
    import rattler

    try:
        records = await rattler.solve(
            ["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect()
        )
        downloads = prefix.parent / "packages"
        await rattler.install(records, prefix, cache_dir=downloads, show_progress=False)
    except Exception as error:  # Rattler's errors have no common base.
        raise FetchError(error) from error
