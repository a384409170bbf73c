"""Where the bytes of files are: in a folder, or in S3."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from foldry_schemas.problem import ServiceError
from foldry_store.settings import Settings

CHUNK_BYTES = 2**20
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class StoreAwayError(ServiceError):
    def __init__(self) -> None:
        super().__init__("unavailable", "The file store cannot be reached; try again shortly.")


class Blobs(Protocol):
    """A missing blob raises FileNotFoundError, and an outage StoreAwayError."""

    def put(self, name: str, file: Path) -> None:
        """Store a file, whole or not at all. It may be moved away."""

    def fetch(self, name: str, file: Path) -> None:
        """Make `file` a copy that is only to be read."""

    def read(self, name: str, start: int, end: int) -> Iterator[bytes]: ...

    def size(self, name: str) -> int: ...

    def delete(self, name: str) -> None:
        """A missing blob is no error here."""


def open_blobs(settings: Settings) -> Blobs:
    place = settings.store or str(settings.data_dir / "files")
    if not place.startswith("s3://"):
        return Folder(Path(place))
    try:
        from foldry_store.s3 import Bucket
    except ModuleNotFoundError:
        raise ServiceError("unavailable", "S3 needs an extra: pip install 'foldry[s3]'") from None
    return Bucket(place, settings.store_seconds)


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = root.absolute()
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)

    def put(self, name: str, file: Path) -> None:
        with self._reaching():
            partial = self._partial(name)
            try:
                _link_or_copy(file, partial)
                _flush(partial)
                partial.replace(self._root / name)
            finally:
                partial.unlink(missing_ok=True)
            _flush(self._root)

    def fetch(self, name: str, file: Path) -> None:
        with self._reaching():
            _link_or_copy(self._root / name, file)

    def read(self, name: str, start: int, end: int) -> Iterator[bytes]:
        with self._reaching(), (self._root / name).open("rb") as file:
            file.seek(start)
            for offset in range(start, end, CHUNK_BYTES):
                yield file.read(min(CHUNK_BYTES, end - offset))

    def size(self, name: str) -> int:
        with self._reaching():
            return (self._root / name).stat().st_size

    def delete(self, name: str) -> None:
        with self._reaching():
            self._root.stat()
            self._partial(name).unlink(missing_ok=True)
            (self._root / name).unlink(missing_ok=True)

    def _partial(self, name: str) -> Path:
        return self._root / f"{name}.partial"

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            is_missing = error.errno == errno.ENOENT and self._root.is_dir()
            if is_missing or error.errno in DISK_FULL:
                raise
            raise StoreAwayError from error


def _link_or_copy(source: Path, target: Path) -> None:
    target.unlink(missing_ok=True)
    try:
        target.hardlink_to(source)
    except OSError:  # Another file system.
        shutil.copyfile(source, target)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
