"""Several workers, and workers for other devices."""

from itertools import combinations

from tests.faults.models import caught_running
from tests.faults.site import seconds_between
from tests.service import form, problem
from tests.vulkan import software_vulkan


def test_a_timed_job_has_its_host_to_itself_and_each_device_its_own_jobs(site, files):
    site.serve("--no-worker")
    api, gpu = site.api, {"device": "webgpu"}
    problem(api.http.post("/v1/jobs", **form(files.model, **gpu)), 503, "no-worker")
    gpu_worker = site.worker("--device", "webgpu", **software_vulkan())
    left_alone = api.submit(files.model)
    site.assert_succeeds(api.submit(files.model, **gpu))
    assert site.status(left_alone) == "queued"

    cpu_worker = site.worker()
    site.assert_succeeds(left_alone)
    untimed, go_on = caught_running(site, cpu_worker, files.model)
    site.assert_succeeds(api.submit(files.model, **gpu))  # Untimed jobs do share a host.
    site.worker()
    timed = [api.submit(files.model, no_benchmark=False, **each) for each in (gpu, {}, {})]
    last = api.submit(files.model)
    go_on()

    jobs = {location: api.job(location) for location in (untimed, *timed, last)}
    assert {job["status"] for job in jobs.values()} == {"succeeded"}
    for pair in combinations(jobs, 2):
        if set(pair) & set(timed):
            first, second = sorted(map(jobs.get, pair), key=lambda job: job["started_at"])
            assert seconds_between(first["finished_at"], second["started_at"]) >= 0
    devices = [jobs[job]["report"]["timing"]["host"]["device"] for job in timed]
    assert devices == ["webgpu", "cpu", "cpu"]
    assert "device=cpu" not in gpu_worker.log
    assert "device=webgpu" not in cpu_worker.log


def test_a_worker_without_its_device_says_so(site):
    site.redis()
    worker = site.foldry("worker", "--device", "cuda", CUDA_VISIBLE_DEVICES="")
    assert worker.exit_code() == 4
    assert "cuda" in worker.log.lower()
    assert "Traceback" not in worker.log
