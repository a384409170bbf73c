"""The two ways to do a batch's jobs. Each result is written as soon as it is there."""

import shutil
import tempfile
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from foldry_cli.batches.planning import BatchPlan, Task
from foldry_cli.batches.results import Results, ended_here
from foldry_cli.failures import problem_of
from foldry_cli.outputs import place
from foldry_cli.process import connect
from foldry_schemas.order import BatchModel
from foldry_schemas.problem import ProblemCode, ServiceError

if TYPE_CHECKING:
    from foldry_cli.client import Client

Show = Callable[[int, str], None]

_FAULTS_OF_A_MODEL: set[ProblemCode] = {
    "invalid-model",
    "invalid-inputs",
    "invalid-request",
    "limit-exceeded",
}


def here(plan: BatchPlan, results: Results, show: Show) -> None:
    """One job at a time, so that none disturbs another's timings, each in a process of its own."""
    from foldry_store.settings import Settings
    from foldry_workers import child, tasks

    settings = Settings.load()
    limits = child.Limits(settings.job_seconds, settings.job_memory)
    child.preload("foldry_workers.warm")

    def do(task: Task, work: Path) -> None:
        model, began = task.model, datetime.now(UTC)
        samples = [Path(sample) for sample in model.inputs]
        try:
            success = child.run_in_child(
                partial(tasks.optimize, task.order, Path(model.path), samples, work),
                lambda step: show(len(results), f"{task.folder}: {step.message}"),
                limits,
                lambda: True,
            )
        except ServiceError as error:
            results.add(task, ended_here(task, began, error=problem_of(error)))
        else:
            job = ended_here(task, began, report=success.report, artifact=success.artifact)
            fetch = partial(shutil.move, work / "artifact")
            results.add(task, job, lambda out: place(success.artifact, out, fetch))

    for task in plan.tasks:
        with tempfile.TemporaryDirectory(prefix=".foldry-", dir=results.folder) as work:
            do(task, Path(work).absolute())


def on_server(plan: BatchPlan, results: Results, show: Show, url: str, *, no_cache: bool) -> None:
    with connect(url) as client:
        models, tasks = _upload(client, plan, results, show)
        if not models:
            return
        unsent = len(results)
        batch = client.submit_batch(
            models, option_sets=plan.option_sets, devices=plan.devices, no_cache=no_cache
        )
        with client.cancelling(batch):
            done = 0
            for task, listed in zip(tasks, client.batch_summary(batch), strict=True):
                while not (job := client.job(listed, wait=1)).finished:
                    counts = client.batch(batch).counts  # Later jobs may be ahead of this one.
                    left = counts.get("queued", 0) + counts.get("running", 0)
                    done = unsent + batch.total - left
                    show(done, f"{task.folder}: {job.status}")
                results.add(task, job, partial(client.download, job))
                show(max(done, len(results)), task.folder)


def _upload(
    client: "Client", plan: BatchPlan, results: Results, show: Show
) -> tuple[list[BatchModel], list[Task]]:
    """The models that the server has now, and their jobs. The others' jobs have failed."""
    models: list[BatchModel] = []
    sent: list[Task] = []
    for model, group in groupby(plan.tasks, lambda task: task.model):
        tasks = list(group)
        show(len(results), f"Uploading {model.label}")
        try:
            models.append(client.upload(model))
            sent += tasks
        except ServiceError as error:
            if error.code not in _FAULTS_OF_A_MODEL:
                raise
            for task in tasks:
                results.add(task, ended_here(task, error=problem_of(error)))
    return models, sent
