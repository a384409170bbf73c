"""Blobs in S3. The endpoint and the credentials come from the usual `AWS_*` variables."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import S3Store

from foldry_schemas.problem import ServiceError
from foldry_store.blobs import CHUNK_BYTES, StoreAwayError
from foldry_store.names import new_id

_PART_BYTES = 8 * 2**20
_MOST_PARTS = 9000  # S3 allows 10,000.
_PARTS_AT_ONCE = 3
_CREDENTIALS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_ENDPOINTS = ("AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3")
# The rest of an error's text can hold the endpoint's password, or a request's signed headers.
_HARMLESS = re.compile(r'<Code>(\w+)<|status code: (\d+)|message: "([\w :]+)"|kind: (Timeout)')


class Bucket:
    def __init__(self, url: str, silence_seconds: float) -> None:
        """Tries the bucket out, so that a wrong setting stops the start and not the first job."""
        _check_environment()
        silence, probe = timedelta(seconds=silence_seconds), f"probe-{new_id()}"
        try:
            self._store = S3Store.from_url(
                url,
                client_options={
                    "allow_http": True,  # Only for an endpoint that is spelled with http://.
                    "read_timeout": silence,
                    "timeout": timedelta(days=1),  # A download is as slow as its client.
                },
                retry_config={"max_retries": 3, "retry_timeout": silence / 3},
            )
            self._store.put(probe, b"")
            self._store.head(probe)
            self._store.delete(probe)
        except (BaseError, OSError, ValueError) as error:
            raise ServiceError(
                "unavailable",
                f"Cannot use the bucket in FOLDRY_STORE ({_cause(error)}). Check that the bucket "
                "exists, that AWS_ENDPOINT_URL and AWS_REGION are its own, and that "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY may write, read and delete there.",
            ) from None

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


def _check_environment() -> None:
    """The library panics on these mistakes."""
    for names, pattern, wanted in (
        (_ENDPOINTS, r"https?://[!-~]+", "a URL that starts with https:// or http://"),
        (_CREDENTIALS, r"[^\x00-\x1f]*", "one line, without a line break at its end"),
    ):
        for name in names:
            if name in os.environ and not re.fullmatch(pattern, os.environ[name]):
                raise ServiceError("invalid-options", f"{name} must be {wanted}.")


def _cause(error: Exception) -> str:
    facts = dict.fromkeys("".join(groups) for groups in _HARMLESS.findall(str(error)))
    return ", ".join(facts) or type(error).__name__


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise FileNotFoundError from None
    except (BaseError, OSError) as error:
        cause = _cause(error)
    else:
        return
    raise StoreAwayError from ConnectionError(cause)
