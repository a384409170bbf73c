"""SIGTERM lets the job under way end, or puts it back."""

import signal

import pytest

from tests.faults.models import caught_running
from tests.faults.site import signal_all
from tests.service import all_gone, eventually


def is_draining(site):
    workers = site.api.http.get("/v1/workers")
    return workers.is_success and any(worker["draining"] for worker in workers.json())


def test_a_worker_ends_its_job_and_takes_no_other(site, files):
    site.serve("--no-worker")
    worker = site.worker()
    job, go_on = caught_running(site, worker, files.model)
    waiting = site.api.submit(files.model)
    worker.process.terminate()
    eventually(lambda: is_draining(site))
    go_on()

    assert worker.exit_code() == 0
    assert (site.status(job), site.status(waiting)) == ("succeeded", "queued")
    assert site.api.http.get("/v1/workers").json() == []


def test_a_server_drains_when_all_its_processes_are_signalled_as_systemd_does(site, files):
    server = site.serve()
    job = site.api.start_endless_job(files)
    family, process = server.family(), server.job_process()
    signal_all(family, signal.SIGTERM)
    server.says("Redis has died")
    eventually(lambda: is_draining(site))
    assert site.status(job) == "running"
    assert not all_gone([process])

    site.api.http.post(f"{job}/cancel")
    assert server.exit_code() == 0
    eventually(lambda: all_gone(family))


@pytest.mark.parametrize("second_signal", [True, False])
def test_a_drain_that_is_cut_short_puts_the_job_back(site, files, second_signal):
    site.serve("--no-worker")
    worker = site.worker(FOLDRY_DRAIN_SECONDS="3600" if second_signal else "0.5")
    job = site.api.start_endless_job(files)
    family = worker.family()
    worker.process.terminate()
    if second_signal:
        eventually(lambda: is_draining(site))
        worker.process.terminate()

    assert worker.exit_code() == 0
    assert site.status(job) == "queued"
    assert "Job queued" in worker.log
    eventually(lambda: all_gone(family))
