"""Disks fill up, folders go away, and clients hang up."""

import socket
import sys
import tempfile
from pathlib import Path

from tests.faults.models import caught_running
from tests.faults.site import files_limited_to
from tests.service import environment, eventually, form, problem

# A worker whose disk has no room for as long as the file `full` exists.
_CRAMPED_WORKER = """
import os, shutil, sys
from foldry_cli.main import main
real = shutil.disk_usage
shutil.disk_usage = lambda p: real(p)._replace(free=0) if os.path.exists("full") else real(p)
sys.exit(main(["worker", "--data-dir", "data"]))
"""


def test_a_full_disk_fails_an_upload_or_a_job_and_leaves_nothing(site, heavy, tmp_path):
    server, worker = site.serve("--no-worker"), site.worker()
    api = site.api
    with files_limited_to(2**20, [server.process]):
        for response in (
            api.http.post("/v1/files", content=heavy.data.read_bytes()),
            api.http.post("/v1/jobs", **form(heavy.model, ("data", heavy.data))),
        ):
            assert "disk is full" in problem(response, 507, "unavailable")
    assert not api.stored_files()

    with files_limited_to(2**20, worker.family()):
        failed = heavy.submit(api)
        assert site.error(failed).startswith("unavailable: The worker's disk")
    eventually(lambda: len(api.stored_files()) == 2)

    api.job(job := heavy.submit(api))
    heavy.assert_is_result(api.http.get(f"{job}/artifact"), tmp_path)
    site.assert_all_ended_once(failed, job)


def test_a_worker_takes_no_job_while_its_disk_is_full(site, files):
    site.serve("--no-worker")
    job = site.api.submit(files.model)
    (site.folder / "full").touch()
    worker = site.start(sys.executable, "-c", _CRAMPED_WORKER, env=environment(), cwd=site.folder)
    worker.says("disk is full|Job running")
    assert site.api.job(job, wait=1.5)["status"] == "queued"
    assert worker.log.count("disk is full") == 1

    (site.folder / "full").unlink()
    site.assert_succeeds(job)


def test_a_full_store_on_another_disk_keeps_no_part_of_a_result(site, files):
    store = Path(site.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm")))
    site.settings["FOLDRY_STORE"] = str(store)
    site.serve("--no-worker")
    worker = site.worker()
    job, go_on = caught_running(site, worker, files.model)
    size, uploaded = files.model.stat().st_size, {*store.iterdir()}
    eventually(lambda: size in [f.stat().st_size for f in site.data_dir.glob("scratch/*/model/*")])

    with files_limited_to(1000, [worker.process]):
        go_on()
        assert "file store is full" in site.error(job)
    assert {*store.iterdir()} == uploaded
    site.assert_succeeds(following := site.api.submit(files.model))
    site.assert_all_ended_once(job, following)


def test_a_redis_that_cannot_write_accepts_nothing_and_loses_nothing(site, files):
    server = site.serve("--no-worker")
    accepted = site.api.submit(files.model)
    with files_limited_to(1, server.process.children()):
        problem(site.api.http.post("/v1/jobs", **form(files.model)), 503, "unavailable")
        server.says("Redis has died")
    eventually(site.is_healthy)
    site.worker()
    site.assert_succeeds(accepted)
    site.assert_all_ended_once(accepted)


def test_a_job_waits_for_a_folder_that_is_briefly_away(site, files):
    server = site.serve()
    store, elsewhere = site.data_dir / "files", site.folder / "elsewhere"
    job, go_on = caught_running(site, server, files.model)
    store.rename(elsewhere)
    go_on()
    server.says("The file store is away")
    refused = site.api.http.post("/v1/jobs", **form(files.model))
    assert "file store" in problem(refused, 503, "unavailable")

    elsewhere.rename(store)
    site.assert_succeeds(job)
    site.assert_all_ended_once(job)
    eventually(lambda: len(site.api.stored_files()) == 2)

    (site.data_dir / "scratch").rmdir()  # As a cleaner of temporary files would.
    site.assert_succeeds(site.api.submit(files.model))


def test_a_client_that_drops_mid_upload_leaves_nothing(site, heavy):
    server, api = site.serve("--no-worker"), site.api
    for request in (
        api.http.build_request("POST", "/v1/files", content=heavy.data.read_bytes()),
        api.http.build_request("POST", "/v1/jobs", **form(heavy.model, ("data", heavy.data))),
    ):
        headers = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
        head = f"POST {request.url.path} HTTP/1.1\r\n{headers}\r\n"
        with socket.create_connection((request.url.host, request.url.port)) as connection:
            connection.sendall(head.encode() + request.read()[: 2**22])
            eventually(api.stored_files)
        eventually(lambda: not api.stored_files())
    site.assert_all_ended_once()
    assert "Traceback" not in server.log
