"""Requests that ride out a dropped connection, a full queue and a server's restart."""

import logging
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import httpx
import tenacity
from pydantic import TypeAdapter, ValidationError

from foldry_cli.terminal import printable
from foldry_schemas.problem import MEDIA_TYPE, Problem, ServiceError

T = TypeVar("T")

DROPPED = (httpx.NetworkError, httpx.TimeoutException, httpx.RemoteProtocolError)
log = logging.getLogger("foldry_cli.client")

_SILENT_SECONDS = 60  # A server that is waiting for a job sends a keep-alive every 15 s.
_CONNECT_SECONDS = 4
_SECONDS_FOR_FIRST_CONTACT = 2
_TRANSIENT_STATUSES = {429, 502, 503, 504}
_BACKOFF = tenacity.wait_exponential(multiplier=0.05, max=2) + tenacity.wait_random(0, 0.1)


class _BusyError(ServiceError):
    """A refusal that may not last."""

    retry_after = 0


class Connection:
    def __init__(self, url: str, key: str, patience: float) -> None:
        self._patience = patience
        self._has_answered = False
        if not (key.isascii() and key.isprintable()):  # httpx's own complaint would quote it.
            raise ServiceError(
                "unauthorized", "The API key has characters that no key has; check FOLDRY_API_KEY."
            )
        address = _address(url)
        self._http = httpx.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=self.timeout_after(0),
            # Loading the certificates takes longer than a cached job, and plain HTTP needs none.
            verify=address.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        )

    def close(self) -> None:
        self._http.close()

    @staticmethod
    def timeout_after(wait: float) -> httpx.Timeout:
        """The limits for a request that asks the server to wait."""
        return httpx.Timeout(wait + _SILENT_SECONDS, connect=_CONNECT_SECONDS)

    def ask(self, kind: type[T], method: str, path: str, **request: Any) -> T:
        """The document that a request is answered with. It must be safe to repeat."""
        return parse(kind, self.retrying(lambda: self.send(method, path, **request)))

    def send(self, method: str, path: str, **request: Any) -> bytes:
        """One attempt."""
        with self.stream(method, path, **request) as response:
            return response.read()

    @contextmanager
    def stream(self, method: str, path: str, **request: Any) -> Iterator[httpx.Response]:
        """One attempt, whose body the caller reads."""
        with self._http.stream(method, path, **request) as response:
            self._has_answered = True
            if not response.is_success:
                raise _refusal(response)
            yield response

    def retrying(self, attempt: Callable[[], T]) -> T:
        """Repeat `attempt` while the trouble may pass. Only `ServiceError` tells of a failure."""
        outage = _Outage(lambda: self._has_answered, self._patience)
        try:
            return tenacity.Retrying(
                retry=tenacity.retry_if_exception_type((*DROPPED, _BusyError)),
                wait=outage.pause,
                stop=outage.is_too_long,
                before_sleep=outage.announce,
                reraise=True,
            )(attempt)
        except httpx.HTTPError as error:
            raise ServiceError(
                "unavailable", f"{_explain(error)} Is `foldry serve` running there?"
            ) from None


class _Outage:
    """Counts from the first failure, since the attempt before it may have been a long upload."""

    def __init__(self, has_answered: Callable[[], bool], patience: float) -> None:
        self._has_answered, self._patience = has_answered, patience
        self._began: float | None = None

    def _seconds_left(self) -> float:
        self._began = self._began or time.monotonic()
        limit = self._patience
        if not self._has_answered():  # The address is more likely wrong than the server down.
            limit = min(limit, _SECONDS_FOR_FIRST_CONTACT)
        return self._began + limit - time.monotonic()

    def pause(self, state: tenacity.RetryCallState) -> float:
        error = _failure(state)
        asked = error.retry_after if isinstance(error, _BusyError) else 0
        return min(asked + _BACKOFF(state), max(self._seconds_left(), 0))

    def is_too_long(self, _: tenacity.RetryCallState) -> bool:
        return self._seconds_left() <= 0

    def announce(self, state: tenacity.RetryCallState) -> None:
        if state.attempt_number == 1 and self._has_answered():
            cause = printable(_explain(_failure(state)))
            log.warning("%s Trying again for up to %g s.", cause, self._patience)


def parse(kind: type[T], text: bytes | str) -> T:
    try:
        document: T = _adapter(kind).validate_json(text)  # type: ignore[arg-type]
    except ValidationError:
        raise ServiceError(
            "unavailable", "The answer is not from this version of Foldry; check the address."
        ) from None
    return document


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _address(url: str) -> httpx.URL:
    try:
        address = httpx.URL(url if "://" in url else f"http://{url}")
        if address.scheme in ("http", "https") and address.host and (address.port or 0) < 2**16:
            return address
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise ServiceError("invalid-options", "Write the server's address as http://HOST:PORT.")


def _refusal(response: httpx.Response) -> ServiceError:
    if response.headers.get("content-type") == MEDIA_TYPE:
        problem = parse(Problem, response.read())
    else:
        status = f"{response.status_code} {response.reason_phrase}"
        problem = Problem.of("unavailable", f"The server answered {status}; check the address.")
    if response.status_code not in _TRANSIENT_STATUSES or problem.code == "no-worker":
        return ServiceError(problem.code, problem.detail)
    error = _BusyError(problem.code, problem.detail)
    if (seconds := response.headers.get("retry-after", "")).isdecimal():
        error.retry_after = int(seconds)
    return error


def _failure(state: tenacity.RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None


def _explain(error: BaseException | None) -> str:
    if isinstance(error, ServiceError):
        return error.message
    return f"No answer from the server: {str(error).rstrip('.') or type(error).__name__}."
