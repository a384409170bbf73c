import os
import random
import time

import pytest

from foldry_store import upkeep
from foldry_store.upkeep import MAX_LOSSES, Recovery, sweep
from tests.store.support import job, stored, submit, submit_batch, succeed, upload, worker


@pytest.fixture
def later(monkeypatch):
    now = time.time()
    return lambda hours: monkeypatch.setattr(time, "time", lambda: now + hours * 3600)


def test_a_job_that_no_worker_owns_up_to_is_retried_but_not_for_ever(store, monkeypatch):
    lost, held, alive = submit(store), submit(store), worker(store)
    store.line.take(worker(store))
    alive.job = store.line.take(alive).job.id
    store.roster.announce(alive)
    Recovery(store).look()
    assert job(store, lost).status == "running"

    monkeypatch.setattr(upkeep, "_DOUBT_SECONDS", 0)
    for _ in range(MAX_LOSSES - 1):
        Recovery(store).look()
        assert store.line.take(worker(store)).job.id == lost
    Recovery(store).look()

    assert (job(store, lost).error.code, job(store, held).status) == ("crashed", "running")


def test_retention_removes_what_has_expired_and_never_a_file_in_use(store, later):
    expired = submit(store, b"shared")
    succeed(store, store.line.take(worker(store)))
    waiting = submit(store, b"shared", opset=20)
    with store.files.lease("a") as lease:
        store.files.keep("a", upload(store, lease, b"unused").sha256)
    later(0.9)
    sweep(store)
    assert stored(store) == [b"result", b"shared", b"unused"]

    later(1000)
    sweep(store)

    assert (store.records.get(expired), job(store, waiting).status) == (None, "queued")
    assert stored(store) == [b"shared"]


def test_a_batch_is_kept_whole_until_its_last_job_expires(store, later):
    batch = submit_batch(store, 2)
    succeed(store, store.line.take(worker(store)))
    later(2)
    sweep(store)
    assert store.batches.state(batch).total == 2

    store.cancel_batch(batch)
    sweep(store)
    assert (store.batches.get(batch.id), stored(store)) == (None, [])


def test_a_result_outlives_the_job_that_made_it_while_a_cached_one_has_it(store):
    first = submit(store, b"model")
    succeed(store, store.line.take(worker(store)))
    second = submit(store, b"model")
    store.delete(first)
    assert stored(store) == [b"model", b"result"]
    store.delete(second)
    assert stored(store) == []


def test_only_the_scratch_folders_of_dead_processes_are_swept(store):
    with store.scratch.folder() as in_use:
        left, foreign = in_use.with_name("foldry-left"), in_use.with_name("notes")
        for folder in (in_use, left, foreign):
            folder.mkdir(exist_ok=True)
            os.utime(folder, (0, 0))
        sweep(store)
        assert [folder.exists() for folder in (in_use, left, foreign)] == [True, False, True]


@pytest.mark.parametrize("seed", range(3))
def test_whatever_happens_jobs_keep_their_files_and_leave_nothing_behind(store, later, seed):
    rng, jobs, claims, one = random.Random(seed), [], [], worker(store)
    for _ in range(120):
        match rng.choice(["submit", "submit", "take", "succeed", "cancel", "delete"]):
            case "submit":
                content = rng.choice([b"a", b"b", b"c"])
                jobs.append(submit(store, content, no_cache=rng.random() < 0.3, no_benchmark=True))
            case "take":
                claims.append(store.line.take(one))
            case "succeed" if claims and (claim := claims.pop()):
                if (now := store.records.get(claim.job.id)) and now.is_running(claim.attempt):
                    succeed(store, claim)
            case "cancel" | "delete" as action if jobs:
                getattr(store, action)(rng.choice(jobs))
        for record in filter(None, map(store.records.get, jobs[-8:])):
            assert all(map(store.files.blobs.size, record.needed_blobs))

    for each in jobs:
        store.cancel(each)
    later(2)
    sweep(store)

    left = {key.split(":")[1] for key in store.redis.scan_iter()}
    assert left <= {"totals", "queue", "worker", "workers"}
    assert stored(store) == []
