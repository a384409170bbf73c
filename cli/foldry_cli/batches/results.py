"""The folder that a batch's results, reports and summary go to."""

import os
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from foldry_cli.batches.planning import BatchPlan, Task
from foldry_cli.failures import EXPECTED, problem_of
from foldry_cli.gate import shortfall
from foldry_cli.outputs import check_writable, write_text
from foldry_schemas.batch import as_csv, as_json
from foldry_schemas.errors import FoldryError
from foldry_schemas.job import Job, JobSummary
from foldry_schemas.problem import Problem

Save = Callable[[Path], object]

_SUMMARIES: dict[str, Callable[[list[JobSummary]], str]] = {
    "summary.csv": as_csv,
    "summary.json": as_json,
}


def ended_here(task: Task, began: datetime | None = None, **outcome: Any) -> Job:
    """A job that no server has seen, and so has no id."""
    now = datetime.now(UTC)
    return Job(
        id="",
        status="failed" if "error" in outcome else "succeeded",
        created_at=began or now,
        started_at=began,
        finished_at=now,
        order=task.order,
        **outcome,
    )


class Results:
    def __init__(self, folder: Path, plan: BatchPlan, min_speedup: float | None) -> None:
        self.folder = folder
        self._plan, self._min_speedup = plan, min_speedup
        self._jobs: dict[str, JobSummary] = {}
        summaries = [self._writable(folder / name) for name in _SUMMARIES]
        folder.mkdir(parents=True, exist_ok=True)
        for summary in summaries:  # An earlier run's must not pass for that of a stopped one.
            summary.unlink(missing_ok=True)

    def __len__(self) -> int:
        return len(self._jobs)

    def add(self, task: Task, job: Job, save: Save | None = None) -> None:
        """Record a job that has ended. `save` writes its result as the path that it is given."""
        summary = job.summary()
        summary.folder = task.folder
        try:
            error = job.error or self._write(self.folder / task.folder, job, save)
        except EXPECTED as failure:
            error = problem_of(failure)
        if error and not job.error:
            summary.status, summary.error, summary.artifact = "failed", error, None
        self._jobs[task.folder] = summary

    def finish(self) -> list[JobSummary]:
        """Write the summary, and return it."""
        jobs = [self._jobs[task.folder] for task in self._plan.tasks]
        for name, render in _SUMMARIES.items():
            write_text(self.folder / name, render(jobs))
        return jobs

    def _write(self, folder: Path, job: Job, save: Save | None) -> Problem | None:
        assert job.artifact is not None
        assert job.report is not None
        assert save is not None
        names = job.artifact.members or [job.artifact.name]
        files = [self._writable(folder / Path(name).name) for name in names]
        report = self._writable(folder / "report.json")
        if error := shortfall(self._min_speedup, job.report):
            for file in files:  # An earlier run's would not belong to this report.
                file.unlink(missing_ok=True)
        else:
            save(files[0])
        write_text(report, job.report.model_dump_json(indent=2) + "\n")
        return error

    def _writable(self, path: Path) -> Path:
        if os.path.realpath(path) in self._plan.inputs:
            raise FoldryError(
                "invalid-options", f"{path} is an input of this batch; give -o another folder."
            )
        check_writable(path)
        return path
