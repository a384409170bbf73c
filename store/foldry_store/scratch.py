"""Folders on this host for uploads and jobs under way. Those of a killed process are swept up."""

import fcntl
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from foldry_store.names import new_id

_PREFIX = "foldry-"
_SECONDS_TO_LOCK = 5
_SPARE_BYTES = 64 * 2**20


class Scratch:
    def __init__(self, data_dir: Path) -> None:
        self._root = data_dir.absolute() / "scratch"
        self._make_root()

    @contextmanager
    def folder(self) -> Iterator[Path]:
        folder = self._root / f"{_PREFIX}{new_id()}"
        self._make_root()
        folder.mkdir()
        try:
            with _locked(folder):
                yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def has_room(self, size: int) -> bool:
        """Leaves a little, since Redis may share the disk, and stops when it cannot write."""
        self._make_root()
        disk = shutil.disk_usage(self._root)
        return size + min(_SPARE_BYTES, disk.total // 50) <= disk.free

    def sweep(self) -> None:
        for folder in self._root.glob(f"{_PREFIX}*"):
            with suppress(OSError):
                if time.time() - folder.stat().st_mtime > _SECONDS_TO_LOCK:
                    with _locked(folder):
                        shutil.rmtree(folder)

    def _make_root(self) -> None:
        """It is empty most of the time, so a cleaner of old files may have removed it."""
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    with (folder / ".lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
