"""Decides who is calling, before any of a request's body is read.

With API keys, the key decides. Without, the danger is a web page that uses a service which its
visitor can reach and it cannot. A page can post a form to any address, but the browser then names
the page in `Origin`. A page can also point its own domain at this machine, but the browser then
names that domain in `Host`.
"""

import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from foldry_app.problems import respond
from foldry_schemas.problem import Problem
from foldry_store.names import digest
from foldry_store.settings import Settings

_WITHOUT_A_KEY = "local"
_OPEN_PATHS = ("/", "/healthz", "/docs", "/openapi.json")
_OPEN_FOLDERS = ("/static/", "/netron/")
_ASK_FOR_A_KEY = (
    "Send one of the server's API keys as `Authorization: Bearer KEY`. "
    "The `foldry` command takes it from FOLDRY_API_KEY."
)


class Gate:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._allowed = {name.lower() for name in settings.allowed_hosts}
        # Found by hash, so that the time of a lookup says nothing about a key.
        self._owners = {digest(key): owner for key, owner in settings.api_keys.items()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._admit(scope) if scope["type"] == "http" else None
        await (respond(refusal) if refusal else self._app)(scope, receive, send)

    def _admit(self, scope: Scope) -> Problem | None:
        headers = Headers(scope=scope)
        if not self._owners:
            scope["state"]["owner"] = _WITHOUT_A_KEY
            objection = self._objection(headers)
            return Problem.of("forbidden", objection) if objection else None
        scheme, _, key = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and (owner := self._owners.get(digest(key.strip()))):
            scope["state"]["owner"] = owner
        elif scope["path"] not in _OPEN_PATHS and not scope["path"].startswith(_OPEN_FOLDERS):
            return Problem.of("unauthorized", _ASK_FOR_A_KEY)
        return None

    def _objection(self, headers: Headers) -> str | None:
        host, origin = headers.get("host", "localhost"), headers.get("origin")
        name = _hostname(f"//{host}")
        if name != "localhost" and name not in self._allowed and not _is_address(name):
            return f"This server does not answer to {host!r}; add the name to FOLDRY_ALLOWED_HOSTS."
        own = (None, f"http://{host}", f"https://{host}")
        if origin not in own and _hostname(origin or "") not in self._allowed:
            return (
                f"Pages from {origin!r} may not use this server; "
                "if that is its own name, add it to FOLDRY_ALLOWED_HOSTS."
            )
        return None


def _hostname(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _is_address(name: str) -> bool:
    """Unlike a domain, an address cannot be pointed elsewhere."""
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
