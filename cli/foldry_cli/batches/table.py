"""A batch's summary, for a person."""

from collections import Counter
from collections.abc import Sequence

from foldry_cli.terminal import printable
from foldry_schemas.job import JobSummary

_HEADINGS = ("Folder", "Device", "Status", "Check", "Speedup", "Before ms", "After ms", "")


def as_table(jobs: Sequence[JobSummary]) -> str:
    rows = [_HEADINGS, *([printable(cell) for cell in _row(job)] for job in jobs)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    counts = Counter(job.status for job in jobs)
    return "\n".join([*lines, "", ", ".join(f"{n:,} {status}" for status, n in counts.items())])


def _row(job: JobSummary) -> list[str]:
    return [
        job.folder,
        job.device,
        job.status,
        job.verdict or "-",
        f"{job.speedup.ratio:.2f}x" if job.speedup else "-",
        *("-" if ms is None else f"{ms:.4g}" for ms in (job.before_ms, job.after_ms)),
        job.error.detail if job.error else "from the cache" * job.cached,
    ]
