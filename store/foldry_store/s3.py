"""Blobs in S3. The endpoint and the credentials come from the usual `AWS_*` variables."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from obstore.exceptions import BaseError, NotFoundError
from obstore.store import S3Store

from foldry_store.blobs import CHUNK_BYTES, StoreAwayError

_PART_BYTES = 8 * 2**20
_MOST_PARTS = 9000  # S3 allows 10,000.
_PARTS_AT_ONCE = 3


class Bucket:
    def __init__(self, url: str) -> None:
        with _reaching():
            self._store = S3Store.from_url(
                url,
                # Only an endpoint that was spelled with http:// is reached without TLS.
                client_options={"allow_http": True, "timeout": timedelta(hours=1)},
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)},
            )

    def put(self, name: str, file: Path) -> None:
        part = max(_PART_BYTES, file.stat().st_size // _MOST_PARTS)
        with _reaching():
            self._store.put(name, file, chunk_size=part, max_concurrency=_PARTS_AT_ONCE)

    def fetch(self, name: str, file: Path) -> None:
        with file.open("wb") as target:
            target.writelines(self.read(name, 0, self.size(name)))

    def read(self, name: str, start: int, end: int) -> Iterator[bytes]:
        if start < end:
            with _reaching():
                answer = self._store.get(name, options={"range": (start, end)})
                yield from map(bytes, answer.stream(CHUNK_BYTES))

    def size(self, name: str) -> int:
        with _reaching():
            return self._store.head(name)["size"]

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError), _reaching():
            self._store.delete(name)


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except NotFoundError as error:
        raise FileNotFoundError from error
    except BaseError as error:
        raise StoreAwayError from error
