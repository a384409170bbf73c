"""Parts of the service die or freeze, and every accepted job still ends once."""

import signal
import sys
import time
from pathlib import Path

from tests.faults.models import caught_running
from tests.faults.site import frozen, signal_all
from tests.service import all_gone, environment, eventually, problem

ROOT = Path(__file__).parents[2]
# Accepts a job as the API does, and dies where it would call a worker.
_DIES_BEFORE_CALLING = """
import pathlib, signal, sys
from foldry_store.settings import Settings
from foldry_store.store import Store
from tests.store.support import submit
store = Store(sys.argv[1], Settings(data_dir=sys.argv[2]))
store.queue.call = lambda *_: signal.raise_signal(signal.SIGKILL)
submit(store, pathlib.Path(sys.argv[3]).read_bytes(), owner=sys.argv[4], no_benchmark=True)
"""


def test_another_worker_takes_over_from_a_killed_one(site, files):
    site.serve("--no-worker")
    first = site.worker()
    job = site.api.start_endless_job(files)
    second = site.worker()

    killed = time.monotonic()
    first.kill()
    second.says("Job running")
    assert time.monotonic() - killed < 30

    site.api.http.post(f"{job}/cancel")
    site.assert_succeeds(following := site.api.submit(files.model))
    site.assert_all_ended_once(job, following)


def test_a_worker_that_was_given_up_cannot_end_the_job_again(site, files):
    site.serve("--no-worker")
    sleeper = site.worker()
    job, go_on = caught_running(site, sleeper, files.model)
    with frozen(sleeper.process):
        go_on()
        other = site.worker()
        site.assert_succeeds(job)
        ended, stored = site.api.job(job), {*site.data_dir.glob("files/*")}
        other.kill()

    eventually(lambda: site.api.stored_files() == stored)
    site.assert_succeeds(following := site.api.submit(files.model))
    assert site.api.job(job) == ended
    site.assert_all_ended_once(job, following)


def test_a_job_outlives_its_api_and_an_external_redis(site, files):
    redis, api, worker = site.redis(), site.serve("--no-worker"), site.worker()
    job, go_on = caught_running(site, worker, files.model)
    waiting = site.api.submit(files.model)

    redis.kill()
    assert "Redis" in problem(site.api.http.get(job), 503, "unavailable")
    api.kill()
    go_on()
    eventually(lambda: list(site.data_dir.glob("scratch/*/artifact")))
    site.redis()
    site.serve("--no-worker")

    site.assert_succeeds(job)
    site.assert_succeeds(waiting)
    site.assert_all_ended_once(job, waiting)


def test_a_redis_that_forgets_is_warned_of_and_filled_again(site, files):
    redis, server = site.redis(appendonly="no"), site.serve()
    assert "appendonly" in server.log
    redis.kill()
    site.redis(appendonly="no")
    eventually(lambda: site.api.http.get("/v1/passes").is_success)
    site.assert_succeeds(site.api.submit(files.model))


def test_a_malformed_redis_url_is_not_repeated(site):
    worker = site.foldry("worker", FOLDRY_REDIS_URL="redis://:hidden/word@127.0.0.1:0")
    assert worker.exit_code() == 2
    assert "percent-encode" in worker.log
    assert "hidden" not in worker.log


def test_the_bundled_redis_comes_back_and_so_does_everything_at_once(site, files):
    server = site.serve()
    first, go_on = caught_running(site, server, files.model)
    (redis,) = [p for p in server.process.children() if p.name().endswith("-server")]
    redis.kill()
    go_on()
    site.assert_succeeds(first)

    running, _ = caught_running(site, server, files.model, cache=True, skip=["fuse"])
    twin = site.api.submit(files.model, cache=True, skip=["fuse"])
    waiting = site.api.submit(files.model)
    signal_all(family := server.family(), signal.SIGKILL)
    eventually(lambda: all_gone(family))

    site.serve()
    for job in (first, running, twin, waiting):
        site.assert_succeeds(job)
    site.assert_all_ended_once(first, running, twin, waiting)


def test_a_job_that_no_worker_was_called_to_is_done(site, files):
    site.serve()
    site.assert_succeeds(first := site.api.submit(files.model, skip=["fuse"]))
    owner = site.parts[0].says(r"owner=(\S+)")[1]
    words = site.redis_url, site.data_dir, files.model, owner
    env = environment()
    dying = site.start(sys.executable, "-c", _DIES_BEFORE_CALLING, *words, env=env, cwd=ROOT)
    assert dying.exit_code() == -signal.SIGKILL, dying.log

    job = "/v1/jobs/" + site.api.http.get("/v1/jobs").json()["items"][0]["id"]
    site.assert_succeeds(job)
    site.assert_all_ended_once(first, job)
