"""A model that misbehaves in native code costs its own job, and nothing else."""

import signal
import time

from tests.service import all_gone, eventually


def test_a_crash_a_hoard_and_a_cancellation_leave_the_worker_working(site, files, heavy):
    site.serve("--no-worker")
    worker = site.worker(FOLDRY_JOB_MEMORY="400MiB")

    crashed = site.api.start_endless_job(files)
    worker.job_process().send_signal(signal.SIGSEGV)
    assert site.error(crashed).startswith("crashed: The job's process died (Segmentation fault")

    killed = site.api.start_endless_job(files)
    worker.job_process().kill()
    assert site.error(killed).startswith("out-of-memory: The job's process was killed")

    hoarding = site.api.submit(heavy.hoarder, ("inputs", files.for_ever))
    assert site.error(hoarding).startswith("out-of-memory: The job needed more than 400")

    cancelled = site.api.start_endless_job(files)
    process = worker.job_process()
    site.api.http.post(f"{cancelled}/cancel")
    asked = time.monotonic()
    eventually(lambda: all_gone([process]))
    assert time.monotonic() - asked < 2

    site.assert_succeeds(sound := site.api.submit(files.model))
    site.assert_all_ended_once(crashed, killed, hoarding, cancelled, sound)
    assert worker.log.count("Job running") == 5
    eventually(lambda: not list(site.data_dir.glob("scratch/*")))


def test_a_hang_ends_at_the_time_limit(site, files):
    site.serve("--no-worker")
    worker = site.worker(FOLDRY_JOB_SECONDS="1")
    jobs = [site.api.submit(files.counter, ("inputs", files.for_ever)) for _ in range(2)]
    for job in jobs:
        assert site.error(job).startswith("timed-out: The job took more than 1 s")
    eventually(lambda: not any(child.children() for child in worker.process.children()))
    site.assert_all_ended_once(*jobs)
