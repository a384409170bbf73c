"""Files to and from a server."""

import hashlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO

from foldry_cli.client.connection import DROPPED, Connection
from foldry_schemas.order import StoredFile
from foldry_schemas.problem import ServiceError

_CHUNK_BYTES = 1 << 20
_PARTIAL_CONTENT = 206


def upload(connection: Connection, path: Path) -> str:
    """See to it that the server has a file, and return its hash."""
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        size, route = file.tell(), f"/v1/files/{sha256}"

        def chunks() -> Iterator[bytes]:
            file.seek(0)
            yield from iter(partial(file.read, _CHUNK_BYTES), b"")
            if file.tell() != size:
                raise ServiceError("invalid-model", f"{path} changed during the upload; try again.")

        try:
            connection.ask(StoredFile, "GET", route)
        except ServiceError as error:
            if error.code != "not-found":
                raise
            headers = {"Content-Length": str(size)}
            connection.retrying(
                lambda: connection.send("PUT", route, content=chunks(), headers=headers)
            )
    return sha256


def download(connection: Connection, route: str, size: int, path: Path) -> None:
    """Fetch a file of a known size, going on where a dropped connection left off."""
    with path.open("wb") as file:
        while not connection.retrying(partial(_fetch_rest, connection, route, size, file)):
            pass
        if file.tell() != size:
            raise ServiceError(
                "unavailable",
                f"The server sent {file.tell():,} bytes of a result of {size:,}. "
                "Do the job again with --no-cache.",
            )


def _fetch_rest(connection: Connection, route: str, size: int, file: IO[bytes]) -> bool:
    """Whether the answer came to its end. One that got further is no failure, but a new start."""
    had = file.tell()
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={had}-"} if had else {})
    try:
        with connection.stream("GET", route, headers=headers) as response:
            if response.status_code != _PARTIAL_CONTENT:
                file.seek(0)
                file.truncate()
            file.writelines(response.iter_bytes())
    except DROPPED:
        if file.tell() <= had:
            raise
        return file.tell() >= size
    return True


def download_stream(connection: Connection, route: str, path: Path) -> None:
    """Fetch what the server makes as it sends, and so can only send from the start."""

    def fetch() -> None:
        with connection.stream("GET", route) as response, path.open("wb") as file:
            file.writelines(response.iter_bytes())

    connection.retrying(fetch)
