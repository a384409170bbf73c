"""Keeps web pages from using a service that their visitor can reach and they cannot.

A page can post a form to any address, but the browser then names the page in `Origin`. A page can
also point its own domain at this machine, but the browser then names that domain in `Host`.
"""

import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from foldry_app.problems import respond
from foldry_schemas.problem import Problem


class RefuseForeignOrigins:
    def __init__(self, app: ASGIApp, allowed_hosts: Collection[str]) -> None:
        self._app = app
        self._allowed = {name.lower() for name in allowed_hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        objection = scope["type"] == "http" and self._objection(Headers(scope=scope))
        app = respond(Problem.of("forbidden", objection)) if objection else self._app
        await app(scope, receive, send)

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
