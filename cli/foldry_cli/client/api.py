"""The `Client` class."""

import os
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx
from pydantic import ValidationError

from foldry.formats import format_for
from foldry_cli.client import transfers
from foldry_cli.client.connection import Connection, log, parse
from foldry_cli.client.events import Follower, OnProgress
from foldry_cli.failures import problem_of
from foldry_cli.models import AnyPath, Model
from foldry_cli.outputs import check_writable, place, staged
from foldry_cli.terminal import printable
from foldry_schemas.base import Document
from foldry_schemas.batch import Batch
from foldry_schemas.errors import FoldryError
from foldry_schemas.job import Job, JobSummary, Page, Status
from foldry_schemas.options import Device, Options
from foldry_schemas.order import BatchModel, BatchOrder, Order
from foldry_schemas.plan import read_plan
from foldry_schemas.problem import ServiceError
from foldry_schemas.rules import RuleInfo
from foldry_schemas.worker import WorkerInfo

_Accepted = TypeVar("_Accepted", Job, Batch)
_Item = TypeVar("_Item")
AnyJob = Job | JobSummary | str
"""A job, or its id."""
AnyBatch = Batch | str
"""A batch, or its id."""

_INTERRUPTIONS = (KeyboardInterrupt, SystemExit)
_SECONDS_TO_CANCEL = 2
_POLL_SECONDS = 10
_SECONDS_BETWEEN_POLLS = 0.05  # A server that is stopping answers without waiting.


class Client:
    """A connection to a Foldry server. Every failure of a call is a `ServiceError`.

    `key` is an API key, by default that in `FOLDRY_API_KEY`. Once the server has answered, a
    request that meets a dropped connection or a busy server is repeated for `patience` seconds.
    Repeating never orders a job twice.
    """

    def __init__(self, url: str, key: str | None = None, *, patience: float = 120) -> None:
        key = os.environ.get("FOLDRY_API_KEY", "") if key is None else key
        self._connection = Connection(url, key.strip(), patience)
        self._notice: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def optimize(
        self, model: AnyPath, out: AnyPath, *, progress: OnProgress | None = None, **given: Any
    ) -> Job:
        """Do a job and write its result as `out`. Ctrl-C cancels it.

        The keywords are those of `submit`. The job that is returned has the `report`.
        """
        out = Path(out)
        with _explained():
            check_writable(out)
        job = self.submit(model, result_name=out.name, **given)
        with self.cancelling(job):
            job = self.wait(job, progress=progress)
        self.download(job, out)
        return job

    def submit(
        self,
        model: AnyPath,
        *,
        inputs: AnyPath | Sequence[AnyPath] = (),
        result_name: str | None = None,
        no_cache: bool = False,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> Job:
        """Upload what the server lacks of a model, its data and its samples, and order a job.

        `options` are those of `foldry.optimize`. The suffix of `result_name` chooses the format,
        unless the option `to` does. Calls with the same `idempotency_key` give the same job.
        """
        if result_name and (format := format_for(result_name)):
            options = {"to": format} | options
        samples = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        files = self.upload(Model(model, samples, options))
        with _explained():
            order = Order(**dict(files), result_name=result_name, no_cache=no_cache)
        return self._order(Job, "/v1/jobs", order, idempotency_key)

    def upload(self, model: Model) -> BatchModel:
        """Send those of a model's files that the server lacks, for use in `submit_batch`."""
        with _explained():
            options = _options(model.options)
            return model.describe(partial(transfers.upload, self._connection), options)

    def job(self, job: AnyJob, *, wait: float = 0) -> Job:
        """A job as it is now, or as soon as it ends within `wait` seconds."""
        return self._noting(self._poll(Job, _job_route(job), wait))

    def wait(self, job: AnyJob, *, progress: OnProgress | None = None) -> Job:
        """Return a job once it has ended, in whichever way. `progress` is given each step."""
        job = job if isinstance(job, Job) else self.job(job)
        follower = Follower(progress or (lambda _: None))
        while not job.finished:
            if progress:
                events = f"{_job_route(job)}/events"
                job = self._connection.retrying(
                    partial(follower.listen, self._connection, events, job)
                )
            if not job.finished:
                job = self.job(job, wait=0 if progress else _POLL_SECONDS)
            if not job.finished:
                time.sleep(_SECONDS_BETWEEN_POLLS)
        for index, step in enumerate(job.progress):
            follower.tell(index, step)
        return job

    def download(self, job: AnyJob, out: AnyPath) -> list[Path]:
        """Write a job's result as `out`, whole or not at all, and return the files made.

        For a job that failed, this raises its error.
        """
        if isinstance(job, str) or not job.finished:
            job = self.job(job)
        if job.error:
            raise ServiceError(job.error.code, job.error.detail)
        if not job.artifact:
            raise ServiceError("not-ready", f"The job is {job.status}; wait for it first.")
        route, size = f"{_job_route(job)}/artifact", job.artifact.size_bytes
        fetch = partial(transfers.download, self._connection, route, size)
        with _explained():
            return place(job.artifact, Path(out), fetch)

    def cancel(self, job: AnyJob) -> Job:
        """Stop a job, unless it has ended."""
        return self._connection.ask(Job, "POST", f"{_job_route(job)}/cancel")

    def rerun(self, job: AnyJob) -> Job:
        """Order a new job like an earlier one."""
        return self._order(Job, f"{_job_route(job)}/rerun", None, None)

    def delete(self, job: AnyJob) -> None:
        """Cancel a job and remove it with its result. It is no error if it is gone already."""
        self._delete(_job_route(job))

    def jobs(
        self,
        *,
        status: Status | None = None,
        device: Device | None = None,
        batch: AnyBatch | None = None,
        model: str | None = None,
    ) -> Iterator[JobSummary]:
        """The jobs, newest first, fetched as they are needed. `model` is a file's SHA-256."""
        batch = batch.id if isinstance(batch, Batch) else batch
        filters = {"status": status, "device": device, "batch": batch, "model": model}
        return self._pages(Page[JobSummary], "/v1/jobs", filters)

    def submit_batch(
        self,
        models: Iterable[AnyPath | Model | BatchModel],
        *,
        option_sets: Sequence[Mapping[str, Any]] = ({},),
        devices: Sequence[Device] = (),
        no_cache: bool = False,
        idempotency_key: str | None = None,
    ) -> Batch:
        """Order a job for each model, option set and device."""
        with _explained():
            parsed = [_options(options) for options in option_sets]
            given = [m if isinstance(m, Model | BatchModel) else Model(m) for m in models]
            order = BatchOrder(
                models=[self.upload(m) if isinstance(m, Model) else m for m in given],
                option_sets=parsed,
                devices=list(devices),
                no_cache=no_cache,
            )
        return self._order(Batch, "/v1/batches", order, idempotency_key)

    def batch(self, batch: AnyBatch, *, wait: float = 0) -> Batch:
        """A batch as it is now, or as soon as it ends within `wait` seconds."""
        return self._poll(Batch, _batch_route(batch), wait)

    def wait_for_batch(
        self, batch: AnyBatch, *, progress: Callable[[Batch], None] | None = None
    ) -> list[JobSummary]:
        """Return a batch's summary once all its jobs have ended. `progress` is called meanwhile."""
        while not (batch := self.batch(batch, wait=1 if progress else _POLL_SECONDS)).finished:
            if progress:
                progress(batch)
            time.sleep(_SECONDS_BETWEEN_POLLS)
        return self.batch_summary(batch)

    def batch_summary(self, batch: AnyBatch) -> list[JobSummary]:
        """A batch's jobs, by model, then option set, then device."""
        route = f"{_batch_route(batch)}/summary"
        return self._connection.ask(list[JobSummary], "GET", route, params={"format": "json"})

    def download_batch(self, batch: AnyBatch, out: AnyPath) -> None:
        """Write the zip of a batch's results, reports and summary as `out`."""
        with _explained(), staged(Path(out)) as file:
            transfers.download_stream(self._connection, f"{_batch_route(batch)}/artifact", file)

    def cancel_batch(self, batch: AnyBatch) -> None:
        """Stop those of a batch's jobs that have not ended."""
        route = f"{_batch_route(batch)}/cancel"
        self._connection.retrying(lambda: self._connection.send("POST", route))

    def delete_batch(self, batch: AnyBatch) -> None:
        """Cancel a batch and remove it with its jobs. It is no error if it is gone already."""
        self._delete(_batch_route(batch))

    def batches(self) -> Iterator[Batch]:
        """The batches, newest first, fetched as they are needed."""
        return self._pages(Page[Batch], "/v1/batches", {})

    def workers(self) -> list[WorkerInfo]:
        """The workers that are running, with their devices."""
        return self._connection.ask(list[WorkerInfo], "GET", "/v1/workers")

    def passes(self) -> list[RuleInfo]:
        """The rules that the options `passes` and `skip` can name."""
        return self._connection.ask(list[RuleInfo], "GET", "/v1/passes")

    @contextmanager
    def cancelling(self, work: Job | Batch) -> Iterator[None]:
        """Cancel a job or a batch if Ctrl-C or `sys.exit` ends the block."""
        try:
            yield
        except _INTERRUPTIONS:
            self._cancel_in_haste(work)
            raise

    def _cancel_in_haste(self, work: Job | Batch) -> None:
        route = _job_route(work) if isinstance(work, Job) else _batch_route(work)
        with suppress(httpx.HTTPError, ServiceError):
            self._connection.send("POST", f"{route}/cancel", timeout=_SECONDS_TO_CANCEL)

    def _order(
        self, kind: type[_Accepted], route: str, order: Document | None, key: str | None
    ) -> _Accepted:
        request: dict[str, Any] = {
            # Only what was set: a model's own options must not hide those of an option set.
            "content": order and order.model_dump_json(exclude_unset=True),
            "headers": {
                "Content-Type": "application/json",
                "Idempotency-Key": quote(key or uuid.uuid4().hex),
            },
        }
        try:
            accepted = self._connection.ask(kind, "POST", route, **request)
        except _INTERRUPTIONS:
            # The order may have arrived. Asking again is the way to learn what to cancel.
            with suppress(httpx.HTTPError, ServiceError):
                answer = self._connection.send("POST", route, timeout=_SECONDS_TO_CANCEL, **request)
                self._cancel_in_haste(parse(kind, answer))
            raise
        return self._noting(accepted) if isinstance(accepted, Job) else accepted

    def _noting(self, job: Job) -> Job:
        if job.notice and job.notice != self._notice:
            log.warning("%s", printable(job.notice))
        self._notice = job.notice
        return job

    def _poll(self, kind: type[_Accepted], route: str, wait: float) -> _Accepted:
        timeout = self._connection.timeout_after(wait)
        return self._connection.ask(kind, "GET", route, params={"wait": wait}, timeout=timeout)

    def _delete(self, route: str) -> None:
        try:
            self._connection.retrying(lambda: self._connection.send("DELETE", route))
        except ServiceError as error:
            if error.code != "not-found":  # As after an attempt whose answer was lost.
                raise

    def _pages(
        self, kind: type[Page[_Item]], route: str, filters: Mapping[str, str | None]
    ) -> Iterator[_Item]:
        query = {name: value for name, value in filters.items() if value}
        while True:
            page = self._connection.ask(kind, "GET", route, params=query)
            yield from page.items
            if page.next is None:
                return
            query["cursor"] = page.next


def _job_route(job: AnyJob) -> str:
    return f"/v1/jobs/{quote(job if isinstance(job, str) else job.id, safe='')}"


def _batch_route(batch: AnyBatch) -> str:
    return f"/v1/batches/{quote(batch if isinstance(batch, str) else batch.id, safe='')}"


def _options(given: Mapping[str, Any]) -> Options:
    if isinstance(given.get("plan"), str | os.PathLike):
        given = {**given, "plan": read_plan(Path(given["plan"]))}
    return Options.parse(given)


@contextmanager
def _explained() -> Iterator[None]:
    """What goes wrong on this side is raised as what goes wrong on the server is."""
    try:
        yield
    except (FoldryError, OSError, ValidationError) as error:
        problem = problem_of(error)
        raise ServiceError(problem.code, problem.detail) from None
