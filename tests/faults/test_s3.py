"""The API and the workers share nothing but Redis and a bucket."""

import signal
import socket
import tempfile
from pathlib import Path

import pytest

from tests.faults.models import caught_running
from tests.faults.seaweed import BUCKET, KEY_ID, SECRET, Seaweed
from tests.faults.site import Site, frozen
from tests.service import eventually, form, problem


@pytest.fixture(scope="module")
def s3():
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder)) as site:
        yield Seaweed(site)


@pytest.fixture
def prefix(site, s3):
    site.redis()
    site.settings |= s3.settings | {"FOLDRY_STORE": f"s3://{BUCKET}/{site.folder.name}"}
    return site.folder.name


def test_files_of_several_parts_go_there_and_back(site, s3, prefix, heavy, tmp_path):
    site.serve("--no-worker")
    site.worker(data_dir=site.folder / "worker")
    http, job = site.api.http, heavy.submit(site.api)
    site.api.job(job)
    whole = http.get(f"{job}/artifact")
    heavy.assert_is_result(whole, tmp_path)
    sizes = [heavy.model.stat().st_size, heavy.data.stat().st_size, len(whole.content)]
    assert s3.sizes(prefix) == sorted(sizes)

    part = http.get(f"{job}/artifact", headers={"Range": "bytes=8000000-8999999"})
    assert (part.status_code, part.content) == (206, whole.content[8_000_000:9_000_000])
    empty = http.post("/v1/files", content=b"").headers["location"]
    assert http.get(empty).json()["size_bytes"] == 0

    assert http.delete(job).is_success
    assert http.delete(empty).is_success
    eventually(lambda: s3.sizes(prefix) == [])
    lost = site.api.submit(heavy.hoarder, no_verify=True)
    assert site.api.job(lost)["status"] == "succeeded"
    s3.lose(prefix)
    problem(http.get(f"{lost}/artifact"), 410, "not-found")
    eventually(lambda: not [*site.folder.glob("*/scratch/*"), *site.folder.glob("*/files")])


def test_a_job_waits_for_a_bucket_that_does_not_answer(site, s3, prefix, files):
    server = site.serve(FOLDRY_STORE_SECONDS="8")
    job, go_on = caught_running(site, server, files.model)
    with frozen(s3.part.process):
        go_on()
        refused = site.api.http.post("/v1/jobs", **form(files.model))
        assert "file store" in problem(refused, 503, "unavailable")
        server.says("The file store is away")
    site.assert_succeeds(job)
    site.assert_all_ended_once(job)
    assert "Timeout" in server.log


def test_a_worker_that_is_stuck_on_the_bucket_still_puts_its_job_back(site, s3, prefix, files):
    site.serve("--no-worker")
    worker = site.worker(FOLDRY_STORE_SECONDS="3600")
    site.assert_succeeds(first := site.api.submit(files.model))
    with frozen(s3.part.process):
        job = site.api.http.post(f"{first}/rerun").headers["location"]
        site.reaches(job, "running")
        worker.process.send_signal(signal.SIGINT)
        assert worker.exit_code() == 0
        assert "Job queued" in worker.log


def test_wrong_settings_are_explained_at_the_start_without_secrets(site, s3, prefix):
    closed = site.enter_context(socket.socket())
    closed.bind(("127.0.0.1", 0))
    nobody = f"127.0.0.1:{closed.getsockname()[1]}"
    for words, settings, hint in [
        (["serve", "--port", 0], {"AWS_SECRET_ACCESS_KEY": f"not-{SECRET}"}, "SignatureDoesNot"),
        (["worker"], {"AWS_ACCESS_KEY_ID": f"not-{KEY_ID}"}, "InvalidAccessKeyId"),
        (["worker"], {"FOLDRY_STORE": "s3://missing/files"}, "bucket exists"),
        (["worker"], {"AWS_ENDPOINT": f"http://user:{SECRET}@{nobody}"}, "refused"),
        (["worker"], {"AWS_ENDPOINT": nobody}, "AWS_ENDPOINT must"),
        (["worker"], {"AWS_ACCESS_KEY_ID": f"{KEY_ID}\n"}, "line break"),
        (["worker"], {"FOLDRY_STORE": f"s3://{KEY_ID}:{SECRET}@{BUCKET}"}, "FOLDRY_STORE"),
    ]:
        part = site.foldry(*words, **settings)
        part.says(f"{hint}|Serving|Waiting")
        assert hint in part.log
        assert part.exit_code() in (2, 5)
        assert SECRET not in part.log
        assert "Traceback" not in part.log
