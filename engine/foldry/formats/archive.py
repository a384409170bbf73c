"""Zip archives that hold one model and its data."""

import posixpath
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import PurePosixPath
from typing import IO

from foldry.formats.errors import UnreadableError
from foldry.formats.folder import missing_data, stays_inside
from foldry.formats.recognize import KERAS, NUMPY, PYTORCH, SUFFIXES
from foldry_schemas.formats import GRAPH_FORMATS

MAX_MEMBERS = 10_000
MAX_EXPANSION = 100
"""How many times its own size an archive may unpack to, once past `ALWAYS_UNPACKED_BYTES`."""
ALWAYS_UNPACKED_BYTES = 1 << 30

Writer = Callable[[IO[bytes]], object]


@contextmanager
def open_zip(file: IO[bytes]) -> Iterator[zipfile.ZipFile]:
    """Open an archive that is within the limits, and explain damage found while reading it."""
    size = file.seek(0, 2)
    try:
        with zipfile.ZipFile(file) as archive:
            _check_limits(archive.infolist(), size)
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError):
        raise UnreadableError("is a truncated or damaged zip. Copy or download it again.") from None


def _check_limits(members: list[zipfile.ZipInfo], size: int) -> None:
    if len(members) > MAX_MEMBERS:
        raise UnreadableError(
            f"holds more than {MAX_MEMBERS:,} files. Pack only what is needed.", "limit-exceeded"
        )
    unpacked = sum(member.file_size for member in members)
    if unpacked > max(ALWAYS_UNPACKED_BYTES, MAX_EXPANSION * size):
        raise UnreadableError(
            f"unpacks to {unpacked:,} bytes, more than {MAX_EXPANSION} times its size. "
            "Pack it without compression.",
            "limit-exceeded",
        )
    for member in members:
        if member.flag_bits & 1:
            raise UnreadableError("is encrypted. Pack it without a password.")
        # zipfile bounds the memory that it unpacks into only for these two.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise UnreadableError("uses a compression other than deflate. Pack it as a plain zip.")


class Archive:
    """A zipped model. Members unpack to nameless temporary files, so no name becomes a path."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._members: dict[str, zipfile.ZipInfo] = {}
        for member in archive.infolist():
            name = posixpath.normpath(member.filename.replace("\\", "/"))
            if member.filename.endswith("/") or _is_litter(PurePosixPath(name)):
                continue
            if not stays_inside(member.filename):
                raise UnreadableError(
                    f"holds {member.filename!r}, a path that leaves the archive. "
                    "Zip the model from inside its folder."
                )
            if self._members.setdefault(name, member) is not member:
                raise UnreadableError(f"holds {name!r} twice. Zip the model again.")
        self.model = PurePosixPath(self._find_model())

    def open(self, location: str) -> IO[bytes]:
        """Unpack the file at a location relative to the model."""
        member = self._members.get(str(self.model.parent / location))
        if member is None:
            raise missing_data(location)
        with ExitStack() as on_failure, self._archive.open(member) as packed:
            file = on_failure.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(packed, file, 1 << 20)
            file.flush()
            file.seek(0)
            on_failure.pop_all()
        return file

    def _find_model(self) -> str:
        names = sorted(self._members)
        suffixes = tuple(suffix for suffix, format in SUFFIXES.items() if format in GRAPH_FORMATS)
        models = [name for name in names if PurePosixPath(name).suffix.lower() in suffixes]
        if len(models) == 1:
            return models[0]
        if models:
            listed = ", ".join(map(repr, models[:5]))
            raise UnreadableError(f"holds {len(models)} models ({listed}). Zip one at a time.")
        for ending, complaint in (("data.pkl", PYTORCH), (".h5", KERAS), (".npy", NUMPY)):
            if any(name.endswith(ending) for name in names):
                raise UnreadableError(complaint)
        raise UnreadableError("holds no .onnx or .onnxtxt file. Zip the model with its data.")


def _is_litter(name: PurePosixPath) -> bool:
    return "__MACOSX" in name.parts or name.name.startswith("._")


def write_zip(members: Mapping[str, Writer], file: IO[bytes]) -> None:
    """Store the members uncompressed, since weights hardly shrink, and without a date."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, write in members.items():
            info = zipfile.ZipInfo(name)
            info.external_attr = 0o100644 << 16
            with archive.open(info, "w", force_zip64=True) as member:
                write(member)
