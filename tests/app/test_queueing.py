"""Files, lists and limits, on a server whose jobs stay queued."""

import hashlib

import pytest

from tests.service import form, problem, serve

MODEL = ("m.onnx", b"never read")
SHA256 = hashlib.sha256(MODEL[1]).hexdigest()


@pytest.fixture(scope="module")
def idle_server(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("idle"), "--no-worker", FOLDRY_MAX_QUEUE="5") as server:
        yield server


@pytest.fixture
def idle(idle_server):
    yield idle_server
    for job in idle_server.http.get("/v1/jobs").json()["items"]:
        idle_server.http.delete(f"/v1/jobs/{job['id']}")
    assert not idle_server.stored_files()


def test_a_file_is_stored_once_and_goes_when_nothing_needs_it(idle):
    address = f"/v1/files/{SHA256}"
    assert idle.http.head(address).status_code == 404
    assert SHA256 not in problem(idle.http.put(address, content=b"other"), 422, "invalid-request")
    stored = idle.http.put(address, content=iter([b"never", b" read"])).json()
    assert stored == idle.http.get(address).json() == {"sha256": SHA256, "size_bytes": 10}

    by_hash = idle.http.post("/v1/jobs", json={"model": {"name": "m", "sha256": SHA256}})
    idle.submit(MODEL)
    idle.http.delete(address)

    assert (by_hash.status_code, len(idle.stored_files())) == (202, 1)


def test_lists_are_paged_and_filtered(idle):
    jobs = [idle.submit(("m.onnx", b"%d" % n))[-32:] for n in range(4)] + [idle.submit(MODEL)[-32:]]
    idle.http.post(f"/v1/jobs/{jobs[1]}/cancel")

    def listed(**query):
        page = idle.http.get("/v1/jobs", params={"limit": 2, **query}).json()
        rest = listed(**query | {"cursor": page["next"]}) if page["next"] else []
        return [job["id"] for job in page["items"]] + rest

    assert listed() == listed(status=["queued", "cancelled"]) == jobs[::-1]
    assert listed(status="cancelled", device="cpu") == [jobs[1]]
    assert (listed(model=SHA256), listed(device="cuda")) == ([jobs[4]], [])


def test_a_job_for_a_device_that_no_worker_has_says_so_at_once(idle):
    for route, device in (("jobs", "cuda"), ("optimize", "cpu")):
        response = idle.http.post(f"/v1/{route}", **form(MODEL, device=device))
        assert f"foldry worker --device {device}" in problem(response, 503, "no-worker")
    assert "No worker" in idle.http.post("/v1/jobs", **form(MODEL)).json()["notice"]


def test_a_full_queue_refuses_new_jobs_but_not_a_repeated_request(idle):
    def post(key):
        return idle.http.post("/v1/jobs", **form(MODEL), headers={"Idempotency-Key": str(key)})

    accepted = [post(key).json()["id"] for key in range(5)]

    assert "FOLDRY_MAX_QUEUE" in problem(refused := post(5), 429, "queue-full")
    assert refused.headers["retry-after"]
    assert post(0).json()["id"] == accepted[0]
