"""Many jobs at once: what they cost to order, to list and to cancel, and whom they hold up."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count

import httpx

from benchmarks.service.figures import Row, median_seconds, milliseconds, seconds_of
from benchmarks.service.jobs import OPTIONS, SmallModels, post_form, upload
from benchmarks.service.running import Service
from foldry_schemas.order import MAX_BATCH_JOBS

_FEW_JOBS = 100


def batch(service: Service, jobs: int) -> Iterator[Row]:
    service.add_worker()
    http, models = service.http, SmallModels(service.folder)
    files = [upload(http, models.model(number)) for number in range(jobs)]
    started = time.perf_counter()
    location = _submit(http, files)
    yield Row(f"Submitting a batch of {jobs:,}", milliseconds(time.perf_counter() - started))

    numbers = count(jobs)
    single = median_seconds(lambda: post_form(http, "/v1/optimize", models.model(next(numbers))))
    yield Row("A single job behind it, from request to result", milliseconds(single))
    left = http.get(location).json()["counts"]["queued"]
    cancelling = seconds_of(lambda: http.post(f"{location}/cancel"))
    yield Row(f"Cancelling the {left:,} that are left", milliseconds(cancelling))


def listing(service: Service, jobs: int) -> Iterator[Row]:
    """There is no worker, so the jobs stay queued."""
    http = service.http
    file = upload(http, SmallModels(service.folder).model(0))
    page, made = partial(http.get, "/v1/jobs"), 0
    for wanted, target in ((_FEW_JOBS, ""), (jobs, "the same")):
        while made < wanted:
            _submit(http, [file] * min(wanted - made, MAX_BATCH_JOBS))
            made = page().json()["total"]
        yield Row(f"A page of a list of {made:,} jobs", milliseconds(median_seconds(page)), target)


def _submit(http: httpx.Client, files: Sequence[dict[str, str]]) -> str:
    order = {"models": [{"model": file} for file in files], "option_sets": [OPTIONS]}
    return http.post("/v1/batches", json=order).headers["location"]
