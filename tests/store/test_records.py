import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from foldry_schemas.options import Options
from foldry_schemas.problem import Problem
from foldry_schemas.progress import Progress
from foldry_store import keys
from foldry_store.files import new_job_id
from foldry_store.records import Order

ORDER = Order(model_files=["model/m.onnx"], inputs=[], options=Options())
FIRST, SECOND = Problem.of("crashed", "first"), Problem.of("crashed", "second")


@pytest.fixture
def job_id(store):
    return store.records.create(new_job_id(), ORDER).job.id


def test_a_job_ends_once(store, job_id):
    claim = store.records.claim(job_id)
    store.records.finish(claim, FIRST)
    ended = store.records.get(job_id)

    store.records.finish(claim, SECOND)
    store.records.release(claim)
    store.records.cancel(job_id)

    assert store.records.claim(job_id) is None
    assert (store.records.get(job_id), ended.job.error) == (ended, FIRST)


def test_only_the_newest_attempt_counts(store, job_id):
    lost, newest = store.records.claim(job_id), store.records.claim(job_id)
    store.records.finish(lost, FIRST)

    assert (store.records.holds(lost), store.records.holds(newest)) == (False, True)
    assert store.records.get(job_id) == newest
    assert newest.losses == 1


def test_a_job_given_up_in_good_order_is_no_loss(store, job_id):
    assert store.records.release(store.records.claim(job_id)).job.status == "queued"
    assert store.records.claim(job_id).losses == 0


def test_simultaneous_changes_are_all_kept(store, job_id):
    claim = store.records.claim(job_id)
    steps = [Progress(stage="check", message=f"{n:02}") for n in range(40)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda step: store.records.report_progress(claim, step), steps))
    assert sorted(store.records.get(job_id).job.progress, key=lambda step: step.message) == steps


def test_only_finished_jobs_expire(store, job_id):
    claim = store.records.claim(job_id)
    assert store.redis.ttl(keys.job(job_id)) == -1
    store.records.finish(claim, FIRST)
    assert 0 < store.redis.ttl(keys.job(job_id)) <= 3600


def test_sweeping_removes_only_old_folders_of_jobs_that_are_gone(store, job_id):
    expired, uploading = new_job_id(), new_job_id()
    folders = {n: store.files.upload(n).parent for n in (job_id, expired, uploading, "notes")}
    for name, folder in folders.items():
        folder.mkdir()
        if name != uploading:
            os.utime(folder, (0, 0))

    store.sweep()

    assert [name for name, folder in folders.items() if not folder.exists()] == [expired]


def keeps(new, old):
    if isinstance(old, dict):
        return all(key in new and keeps(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(keeps, new, old))
    return new == old


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("stored/*.json")), ids=lambda p: p.stem
)
def test_records_that_earlier_versions_stored_still_read_the_same(store, path):
    """Add files to stored/ when the format grows; never edit one."""
    store.redis.set(keys.job(path.stem), path.read_bytes())
    record = store.records.get(path.stem)
    assert keeps(record.model_dump(mode="json"), json.loads(path.read_bytes()))
