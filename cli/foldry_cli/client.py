"""Does a job through a server's HTTP API."""

import resource
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

import httpx
from pydantic import ValidationError

from foldry_cli.outputs import staged
from foldry_schemas.job import Artifact, Job
from foldry_schemas.options import Options
from foldry_schemas.problem import MEDIA_TYPE, Problem, ServiceError
from foldry_schemas.progress import Progress

_TIMEOUT = httpx.Timeout(120, connect=10)  # A waiting server sends a keep-alive every 15 s.
_SECONDS_TO_CANCEL = 2
_SPARE_DESCRIPTORS = 64


@contextmanager
def connect(url: str) -> Iterator["Client"]:
    try:
        with httpx.Client(
            base_url=url if "://" in url else f"http://{url}", timeout=_TIMEOUT
        ) as http:
            yield Client(http)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ServiceError(
            "unavailable", f"No answer from the server: {error}. Is `foldry serve` running there?"
        ) from None
    except ValidationError:
        raise ServiceError(
            "unavailable", "The answer is not from this version of Foldry; check --server."
        ) from None


class Client:
    def __init__(self, http: httpx.Client) -> None:
        self._http = http

    def submit(
        self,
        model: Path,
        data: dict[str, Path],
        inputs: Sequence[Path],
        options: Options,
        result_name: str,
    ) -> Job:
        parts = [
            ("model", model.name, model),
            *(("data", location, file) for location, file in data.items()),
            *(("inputs", file.name, file) for file in inputs),
        ]
        fields = {
            "options": options.model_dump_json(exclude_defaults=True),
            "result_name": result_name,
        }
        _allow_open_files(len(parts))
        with ExitStack() as stack:
            files = [(part, (name, stack.enter_context(f.open("rb")))) for part, name, f in parts]
            response = self._http.post("/v1/jobs", data=fields, files=files)
        return Job.model_validate_json(_checked(response).content)

    def follow(self, job: Job, on_progress: Callable[[Progress], None]) -> Job:
        """Pass on a job's progress, and return the job once it has succeeded."""
        try:
            job = self._watch(job, on_progress)
        except (KeyboardInterrupt, SystemExit):
            with suppress(httpx.HTTPError):
                self._http.delete(f"/v1/jobs/{job.id}", timeout=_SECONDS_TO_CANCEL)
            raise
        if job.error:
            raise ServiceError(job.error.code, job.error.detail)
        if not job.finished:
            raise ServiceError(
                "unavailable", f"The server stopped. It resumes job {job.id} when it restarts."
            )
        return job

    def _watch(self, job: Job, on_progress: Callable[[Progress], None]) -> Job:
        event = ""
        with self._http.stream("GET", f"/v1/jobs/{job.id}/events") as response:
            for line in _lines(_checked(response)):
                field, _, value = line.partition(": ")
                if field == "event":
                    event = value
                elif (field, event) == ("data", "progress"):
                    on_progress(Progress.model_validate_json(value))
                elif (field, event) == ("data", "status"):
                    job = Job.model_validate_json(value)
        return job

    def download(self, job_id: str, artifact: Artifact, out: Path) -> list[Path]:
        """Write a result as `out`, with its data file beside it."""
        names = [Path(member).name for member in artifact.members]
        # The model was named by us; nothing else that a server sends may replace the user's files.
        if not all(name.startswith(out.name) for name in names):
            raise ServiceError("unavailable", f"The server sent unexpected files: {names}.")
        with staged(out) as stand_in:
            if not names:
                with stand_in.open("wb") as file:
                    self._fetch(job_id, file)
                return [out]
            with tempfile.TemporaryFile(dir=stand_in.parent) as file:
                self._fetch(job_id, file)
                with zipfile.ZipFile(file) as archive:
                    archive.extractall(stand_in.parent, names)
        return [out.with_name(name) for name in names]

    def _fetch(self, job_id: str, file: IO[bytes]) -> None:
        with self._http.stream("GET", f"/v1/jobs/{job_id}/artifact") as response:
            file.writelines(_checked(response).iter_bytes())


def _checked(response: httpx.Response) -> httpx.Response:
    if response.is_success:
        return response
    if response.headers.get("content-type") == MEDIA_TYPE:
        problem = Problem.model_validate_json(response.read())
        raise ServiceError(problem.code, problem.detail)
    raise ServiceError(
        "unavailable",
        f"The server answered {response.status_code} {response.reason_phrase}; check --server.",
    )


def _lines(response: httpx.Response) -> Iterator[str]:
    """Unlike `iter_lines`, this does not break at Unicode's separators, which names may hold."""
    rest = ""
    for text in response.iter_text():
        *lines, rest = (rest + text).split("\n")
        yield from lines


def _allow_open_files(count: int) -> None:
    """httpx holds all parts open, and some exporters write a file for each tensor."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = count + _SPARE_DESCRIPTORS
    if 0 <= soft < needed:
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (needed if hard < 0 else min(needed, hard), hard)
        )
