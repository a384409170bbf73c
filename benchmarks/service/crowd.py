"""Many jobs from many clients, while workers are killed."""

import random
import threading
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.service.figures import Row, milliseconds, seconds_of
from benchmarks.service.jobs import SmallModels, post_form, wait_for
from benchmarks.service.running import Service

_WORKERS = 2
_SECONDS_BETWEEN_KILLS = 3
_SECONDS_BETWEEN_STATUS_REQUESTS = 0.02


def crowd(service: Service, jobs: int, clients: int) -> Iterator[Row]:
    run = _Run(service, jobs, clients)
    with ThreadPoolExecutor(clients + 2) as pool:
        started = time.perf_counter()
        kills, delays = pool.submit(run.kill_workers), pool.submit(run.ask_for_status)
        try:
            whole = sum(pool.map(run.order_jobs, range(clients)))
        finally:
            run.over.set()
        seconds = time.perf_counter() - started
    yield Row(f"Whole artifacts of {jobs:,} jobs from {clients} clients", f"{whole:,}", f"{jobs:,}")
    yield Row("Workers killed meanwhile", f"{kills.result()}, {_lost_attempts(service)} in a job")
    yield Row("Jobs a second meanwhile", f"{jobs / seconds:.1f}")
    median, p99 = np.percentile(delays.result(), [50, 99])
    yield Row("Status request meanwhile, median", milliseconds(median))
    yield Row(f"The same at p99, of {len(delays.result()):,}", milliseconds(p99), "under 50 ms")


class _Run:
    def __init__(self, service: Service, jobs: int, clients: int) -> None:
        self.over = threading.Event()
        self._service, self._jobs = service, jobs
        self._models = SmallModels(service.folder)
        self._clients = [service.connect() for _ in range(clients)]
        self._workers = deque(service.add_worker() for _ in range(_WORKERS))
        self._locations: list[str] = []

    def order_jobs(self, client: int) -> int:
        """Do one client's share, job after job, and count the right results."""
        whole = 0
        with self._clients[client] as http:
            for number in range(client, self._jobs, len(self._clients)):
                location = post_form(http, "/v1/jobs", self._models.model(number)).headers[
                    "location"
                ]
                self._locations.append(location)
                if wait_for(http, location).status == "succeeded":
                    whole += self._models.is_result(
                        number, http.get(f"{location}/artifact").content
                    )
        return whole

    def kill_workers(self) -> int:
        kills = 0
        while not self.over.wait(_SECONDS_BETWEEN_KILLS):
            self._workers.popleft().kill()
            kills += 1
            self._workers.append(self._service.add_worker())
        return kills

    def ask_for_status(self) -> list[float]:
        """Of recent jobs, some of which are queued, some running and some done."""
        delays: list[float] = []
        while not self.over.wait(_SECONDS_BETWEEN_STATUS_REQUESTS) or not delays:
            if recent := self._locations[-2 * len(self._clients) :]:
                delays.append(seconds_of(partial(self._service.http.get, random.choice(recent))))
            elif self.over.is_set():
                break
        return delays


def _lost_attempts(service: Service) -> int:
    families = text_string_to_metric_families(service.http.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return int(sum(each.value for each in samples if each.name == "foldry_lost_attempts_total"))
