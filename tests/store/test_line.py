from concurrent.futures import ThreadPoolExecutor

import pytest

from foldry_schemas.problem import Problem, ServiceError
from foldry_store.line import HostBusyError
from foldry_store.record import Record
from foldry_store.upkeep import Recovery
from tests.store.support import edit, job, submit, submit_batch, succeed, worker


def take(store, **traits):
    return store.line.take(worker(store, **traits))


def test_each_job_goes_to_one_worker(store):
    jobs = [submit(store) for _ in range(20)]
    with ThreadPoolExecutor(8) as pool:
        claims = list(pool.map(lambda _: take(store), range(30)))
    assert sorted(claim.job.id for claim in claims if claim) == jobs


def test_interrupted_jobs_go_first_then_single_ones_and_batches_take_turns(store):
    first, second = submit_batch(store, 3), submit_batch(store, 2)
    interrupted = take(store).job.id
    single = submit(store)
    edit(store, interrupted, Record.wait_again)

    taken = [take(store).job for _ in range(6)]

    assert [each.id for each in taken[:2]] == [interrupted, single]
    assert [each.batch for each in taken[2:]] == [second.id, first.id, second.id, first.id]


def test_a_worker_takes_only_the_jobs_of_its_device(store):
    gpu = worker(store, device="cuda")
    queued = submit(store, device="cuda")
    assert take(store) is None
    assert store.line.take(gpu).job.id == queued


@pytest.mark.parametrize(("first", "second"), [(True, True), (True, False), (False, True)])
def test_a_job_that_measures_time_has_its_host_to_itself(store, first, second):
    submit(store, no_benchmark=not first)
    submit(store, no_benchmark=not second)
    running = take(store, machine="host")
    with pytest.raises(HostBusyError):
        take(store, machine="host")
    succeed(store, running)
    assert take(store, machine="host")


def test_other_jobs_share_a_host(store):
    for _ in range(2):
        submit(store, no_benchmark=True)
        assert take(store, machine="host")


def test_devices_of_one_host_take_turns(store):
    cpu, gpu = worker(store, "host"), worker(store, "host", device="cuda")
    for device in ("cpu", "cpu", "cuda"):
        submit(store, device=device)
    running = store.line.take(cpu)
    with pytest.raises(HostBusyError):
        store.line.take(gpu)
    store.redis.persist("foldry:host-turn:host")  # However slow this test is.
    succeed(store, running)
    with pytest.raises(HostBusyError):
        store.line.take(cpu)
    assert store.line.take(gpu)


def test_identical_jobs_in_flight_run_once(store):
    jobs = [submit(store, b"same", name=f"{n}.onnx") for n in range(3)]
    running = take(store)
    assert take(store) is None

    succeed(store, running)

    assert [job(store, each).cached for each in jobs] == [False, True, True]
    assert job(store, jobs[2]).artifact.name == "2.optimized.onnx"


def test_a_job_that_waits_for_a_cancelled_one_runs_itself(store):
    leader, follower = submit(store, b"same"), submit(store, b"same")
    take(store), take(store)
    store.cancel(leader)
    Recovery(store).look()
    assert take(store).job.id == follower


@pytest.mark.parametrize(("code", "status"), [("timed-out", "failed"), ("unavailable", "queued")])
def test_a_failure_is_shared_unless_it_was_the_hosts_and_never_cached(store, code, status):
    leader, follower = submit(store, b"same"), submit(store, b"same")
    take(store), take(store)
    store.line.share(edit(store, leader, lambda record: record.fail(Problem.of(code, ""))))
    assert job(store, follower).status == status
    assert job(store, submit(store, b"same")).status == "queued"


@pytest.mark.parametrize(
    "difference", [{"content": b"other"}, {"owner": "b"}, {"opset": 20}, {"no_cache": True}]
)
def test_the_cache_answers_only_identical_jobs(store, difference):
    submit(store, b"same")
    succeed(store, take(store))
    assert job(store, submit(store, b"same")).cached
    assert job(store, submit(store, **{"content": b"same", **difference})).status == "queued"


def test_the_cache_holds_only_for_a_kind_of_host_that_is_there(store):
    submit(store, b"same")
    succeed(store, store.line.take(old := worker(store, kind="old")))
    store.roster.leave(old)
    worker(store, kind="new")
    assert job(store, submit(store, b"same")).status == "queued"


def test_a_result_of_several_files_serves_only_its_own_name(store):
    submit(store, b"same")
    succeed(store, take(store), members=["m.optimized.onnx", "m.optimized.onnx.data"])
    assert job(store, submit(store, b"same")).cached
    assert job(store, submit(store, b"same", name="other.onnx")).status == "queued"


@pytest.mark.parametrize(
    ("first", "second", "to", "cached"),
    [
        ("a.ONNX", None, None, True),
        ("a.tflite", "a.circle", None, False),
        ("a.bin", "b.onnx", "onnx", True),
        ("a.zip", "a.onnx", "onnx", False),
        ("a.onnx", "a.zip", "onnx", False),
        ("a.zip", "b.zip", None, False),
        ("a.zip", "a.zip", None, True),
    ],
)
def test_a_result_serves_the_names_that_give_the_same_bytes(store, first, second, to, cached):
    submit(store, b"same", result_name=first, to=to)
    succeed(store, take(store))
    assert job(store, submit(store, b"same", result_name=second, to=to)).cached == cached


def test_simultaneous_requests_with_one_key_make_one_job(store):
    with ThreadPoolExecutor(8) as pool:
        jobs = set(pool.map(lambda _: submit(store, b"same", key="k"), range(16)))
    assert (len(jobs), store.line.lengths()["cpu"]) == (1, 1)
    assert submit(store, b"same", key="k", owner="b") not in jobs
    with pytest.raises(ServiceError, match="Idempotency-Key"):
        submit(store, b"other", key="k")


def test_cancelling_a_long_batch_ends_each_job_that_has_not_ended(store):
    batch = submit_batch(store, 60)
    succeed(store, take(store))
    take(store)
    store.cancel_batch(batch)
    counts = store.batches.state(batch).counts
    assert (counts["succeeded"], counts["cancelled"]) == (1, 59)
    assert take(store) is None
