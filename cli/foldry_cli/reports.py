"""Writes the file that `--report` names: JSON, or a page."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from foldry_cli.failures import as_text
from foldry_cli.outputs import write_text
from foldry_schemas.formats import BINARY, FILE_TYPES
from foldry_schemas.report import Report

Save = Callable[[Path], list[Path]]
_MOST_TEXT_BYTES = 2**21


def write_report(path: Path, report: Report, model: Path, save: Save) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        write_text(path, report.model_dump_json(indent=2) + "\n")
        return
    from foldry_app.dashboard.pages import report_page

    write_text(path, report_page(as_text(model.name), report, _texts(report, model, save)))


def _texts(report: Report, model: Path, save: Save) -> list[str] | None:
    """The original and the result, if a diff of them can be read."""
    kind = FILE_TYPES[report.after.format]
    is_text = kind.media_type != BINARY or report.after.format == "onnxtxt"
    if not is_text or report.before.format != report.after.format:
        return None
    if model.stat().st_size > _MOST_TEXT_BYTES:
        return None
    with tempfile.TemporaryDirectory() as folder:
        result = save(Path(folder, f"result{kind.suffix}"))[0]
        if result.stat().st_size > _MOST_TEXT_BYTES:
            return None
        return [file.read_text("utf-8-sig", errors="replace") for file in (model, result)]
