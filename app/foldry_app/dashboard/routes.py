"""Serves the dashboard, and Netron for whole graphs."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

from foldry_app.dashboard.pages import STATIC, dashboard_page

_NETRON_POLICY = (
    "default-src 'self' blob: data:; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "frame-ancestors 'self'"
)


class _Revalidated(StaticFiles):
    """Or a browser would mix the modules of two releases."""

    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        response.headers["Cache-Control"] = "no-cache"
        return response


def install(app: FastAPI) -> None:
    spec = find_spec("netron")
    assert spec and spec.origin  # noqa: PT018
    netron = Path(spec.origin).parent

    @app.get("/", include_in_schema=False)
    def get_dashboard() -> Response:
        headers = {"Content-Security-Policy": "frame-ancestors 'self'"}
        return HTMLResponse(dashboard_page(), headers=headers)

    @app.get("/netron/index.html", include_in_schema=False)
    def get_netron() -> Response:
        """Without a release's marks, Netron sends no telemetry and asks for no update."""
        page = (netron / "index.html").read_text("utf-8")
        page = re.sub('<meta name="(version|date)"[^>]*>', "", page)
        response = HTMLResponse(page, headers={"Content-Security-Policy": _NETRON_POLICY})
        # Or it would look up the visitor's country, to ask about the telemetry that is off.
        response.set_cookie("consent", "none", path="/netron", samesite="strict")
        return response

    app.mount("/netron", _Revalidated(directory=netron))
    app.mount("/static", _Revalidated(directory=STATIC))
