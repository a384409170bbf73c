"""The two pages that start the dashboard's modules: the served one, and a report in one file."""

import hashlib
import html
import json
from base64 import b64encode
from collections.abc import Mapping
from pathlib import Path

from foldry_schemas.report import Report

STATIC = Path(__file__).with_name("static")
_OF_A_REPORT = ("vendor.js", "format.js", "widgets.js", "report/*.js")
_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{title}</title>
<link rel="icon" href="{icon}">
<link rel="stylesheet" href="{style}">
<script type="importmap">{imports}</script>
<script type="module">{start}</script>
</head>
<body><div id="root"></div><noscript>This page needs JavaScript.</noscript>{data}</body>
</html>
"""


def dashboard_page() -> str:
    files = {name: f"static/{name}" for name in ("icon.svg", "style.css")}
    return _page("Foldry", "main.js", {"foldry/": "./static/"}, files, "'self'")


def report_page(name: str, report: Report, texts: list[str] | None) -> str:
    """`texts` are the original and the result, for a diff."""
    modules = {
        f"foldry/{file.relative_to(STATIC).as_posix()}": _inline(file, "text/javascript")
        for pattern in _OF_A_REPORT
        for file in sorted(STATIC.glob(pattern))
    }
    files = {
        "icon.svg": _inline(STATIC / "icon.svg", "image/svg+xml"),
        "style.css": _inline(STATIC / "style.css", "text/css"),
    }
    content = json.dumps({"name": name, "report": report.model_dump(mode="json"), "texts": texts})
    content = content.replace("<", r"\u003c")  # Or a name could end the element.
    data = f'<script type="application/json" id="content">{content}</script>'
    return _page(f"{name} · Foldry", "report/standalone.js", modules, files, "data:", data)


def _page(
    title: str,
    module: str,
    modules: Mapping[str, str],
    files: Mapping[str, str],
    source: str,
    data: str = "",
) -> str:
    imports, start = json.dumps({"imports": modules}), f'import "foldry/{module}";'
    hashes = (b64encode(hashlib.sha256(text.encode()).digest()) for text in (imports, start))
    allowed = " ".join(f"'sha256-{each.decode()}'" for each in hashes)
    return _PAGE.format(
        policy=f"default-src {source}; script-src {source} {allowed}; base-uri 'none'; "
        f"style-src {source} 'unsafe-inline'",
        title=html.escape(title),
        icon=files["icon.svg"],
        style=files["style.css"],
        imports=imports,
        start=start,
        data=data,
    )


def _inline(file: Path, media_type: str) -> str:
    return f"data:{media_type};charset=utf-8;base64,{b64encode(file.read_bytes()).decode()}"
