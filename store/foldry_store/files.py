"""A job's files, in a folder that the API and the workers share.

DATA_DIR/jobs/ID/upload/       what the caller sent, until the job ends
DATA_DIR/jobs/ID/attempt-N/    one attempt's scratch space and, if it succeeds, the artifact
"""

import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from uuid import uuid4

from foldry_store.records import Record

_JOB_ID = re.compile("[0-9a-f]{32}")


def new_job_id() -> str:
    return uuid4().hex


class Files:
    def __init__(self, data_dir: Path) -> None:
        self._root = data_dir.absolute() / "jobs"
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)

    def upload(self, job_id: str) -> Path:
        return self._root / job_id / "upload"

    def attempt(self, record: Record) -> Path:
        return self._root / record.job.id / f"attempt-{record.attempt}"

    def artifact(self, record: Record) -> Path:
        return self.attempt(record) / "artifact"

    def discard(self, job_id: str) -> None:
        shutil.rmtree(self._root / job_id, ignore_errors=True)

    def unchanged_since(self, moment: datetime) -> Iterator[str]:
        """The ids of jobs with such folders. Whatever else lies among them is not ours."""
        for folder in self._root.glob("*"):
            with suppress(FileNotFoundError):
                if _JOB_ID.fullmatch(folder.name) and folder.stat().st_mtime < moment.timestamp():
                    yield folder.name

    def tidy(self, finished: Record) -> None:
        """Remove all of a finished job's files but its artifact."""
        if finished.job.artifact is None:
            self.discard(finished.job.id)
            return
        kept = self.attempt(finished)
        for path in (*kept.parent.glob("*"), *kept.glob("*")):
            if path != kept and path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
