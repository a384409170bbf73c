import hashlib
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import onnx
import pytest

from foldry_cli.client import Client, Model, ServiceError
from foldry_cli.outputs import place
from foldry_schemas.job import Artifact
from tests.cli.support import proxy_to
from tests.models import assert_is_optimized_layer
from tests.service import PATIENCE, eventually, foldry, read_until, serve, started

KEY = "a-key-for-these-tests"


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.fixture
def model(files, tmp_path):
    """One that no server has seen."""
    proto = onnx.load(files.model)
    proto.doc_string = str(tmp_path)
    onnx.save(proto, path := tmp_path / "new.onnx")
    return path


def jobs_on(client, model):
    return list(client.jobs(model=hashlib.sha256(model.read_bytes()).hexdigest()))


def refusal(call, *arguments, **keywords):
    with pytest.raises(ServiceError) as caught:
        call(*arguments, **keywords)
    return caught.value.code


def test_a_file_is_uploaded_once(server, model, tmp_path):
    with proxy_to(server) as proxy, Client(proxy.url) as client:
        jobs = [client.optimize(model, tmp_path / "out.onnx", no_benchmark=True) for _ in "12"]
    assert [job.cached for job in jobs] == [False, True]
    assert proxy.count(b"PUT") == 1
    assert_is_optimized_layer(tmp_path / "out.onnx")


def test_each_request_survives_a_dropped_connection(server, model, tmp_path):
    steps = []
    with proxy_to(server) as proxy, Client(proxy.url) as client:
        for request in (b"GET /v1/files", b"PUT /v1/files", b"POST /v1/jobs "):
            proxy.drop(request)
        proxy.drop(b"/events", at=b'"measure"')
        proxy.drop(b"/artifact")
        job = client.optimize(model, tmp_path / "out.onnx", progress=steps.append)

        assert not proxy.faults
        assert [listed.id for listed in jobs_on(client, model)] == [job.id]
    assert steps == job.progress != []
    assert_is_optimized_layer(tmp_path / "out.onnx")


def test_a_download_goes_on_where_it_broke_off_or_leaves_nothing(server, client, model, tmp_path):
    job = client.optimize(model, whole := tmp_path / "whole.onnx", no_benchmark=True)
    out = tmp_path / "results" / "out.onnx"
    with proxy_to(server) as proxy, Client(proxy.url) as flaky:
        for start in (2000, 2100):  # One of them does not straddle two of the proxy's chunks.
            proxy.drop(b"/artifact", at=whole.read_bytes()[start : start + 8])
        flaky.download(job, out)
    assert out.read_bytes() == whole.read_bytes()
    assert b"\r\nrange: bytes=" in proxy.requests[-1].lower()

    out.unlink()
    job.artifact.size_bytes += 1
    assert refusal(client.download, job, out) == "unavailable"
    assert not list(out.parent.iterdir())


@pytest.mark.parametrize("member", ["other.onnx", "out.onnx/../../other.onnx"])
def test_a_server_cannot_name_other_files(tmp_path, member):
    artifact = Artifact(name="out.zip", size_bytes=1, members=["out.onnx", member])
    assert refusal(place, artifact, tmp_path / "out.onnx", pytest.fail) == "unavailable"


def test_a_job_is_cancelled_rerun_and_deleted(client, files, tmp_path):
    order = {"inputs": files.for_ever, "idempotency_key": str(tmp_path)}
    job = client.submit(files.counter, **order)
    assert client.submit(files.counter, **order).id == job.id
    assert refusal(client.download, job, tmp_path / "out.onnx") == "not-ready"

    client.cancel(job)
    assert client.wait(job.id).status == "cancelled"
    assert refusal(client.download, job, tmp_path / "out.onnx") == "cancelled"

    again = client.rerun(job)
    assert again.id != job.id
    client.delete(again)
    assert refusal(client.job, again) == "not-found"
    client.delete(again)


def test_a_mistake_on_this_side_is_a_service_error_too(client, files):
    assert refusal(client.submit, "absent.onnx") == "invalid-model"
    assert refusal(client.submit, files.model, inputs="absent.npz") == "invalid-inputs"
    assert refusal(client.submit, files.model, fast=True) == "invalid-options"
    assert refusal(client.submit_batch, []) == "invalid-request"


def test_a_batch_is_listed_page_by_page_and_comes_as_one_zip(client, files, tmp_path):
    models = [Model(files.model, name=f"m{n}.onnx") for n in range(120)]
    batch = client.submit_batch(models, option_sets=[{"no_benchmark": True}])
    jobs = client.wait_for_batch(batch)
    assert {job.status for job in jobs} == {"succeeded"}
    assert sorted(job.id for job in client.jobs(batch=batch)) == sorted(job.id for job in jobs)
    assert next(client.batches()).id == batch.id

    client.download_batch(batch, tmp_path / "all.zip")
    with zipfile.ZipFile(tmp_path / "all.zip") as archive:
        assert_is_optimized_layer(archive.read("m119/m119.optimized.onnx"))
    client.delete_batch(batch)
    assert refusal(client.batch, batch) == "not-found"


def test_a_device_that_no_worker_has_is_not_waited_for(server, client, files, tmp_path):
    assert {worker.device for worker in client.workers()} == {"cpu"}
    assert client.passes()
    with proxy_to(server) as proxy:
        words = ["-o", tmp_path / "out.onnx", "--device", "cuda", "--server", proxy.url, "--json"]
        done = foldry("optimize", files.model, *words)
    assert (done.returncode, json.loads(done.stdout)["error"]["code"]) == (5, "no-worker")
    assert proxy.count(b"POST") == 1


def test_a_key_is_sent_and_never_shown_and_a_full_queue_is_waited_for(files, tmp_path, caplog):
    with serve(tmp_path / "data", FOLDRY_API_KEYS=KEY, FOLDRY_MAX_QUEUE="1") as server:
        words = ["optimize", files.model, "-o", tmp_path / "out.onnx", "--server", server.url]
        for key, exit_code in ((f"{KEY}-not", 8), (f"{KEY}\n{KEY}", 8), (f"{KEY}\r\n", 0)):
            done = foldry(*words, "--json", "--no-benchmark", FOLDRY_API_KEY=key)
            assert done.returncode == exit_code
            assert KEY not in done.stdout + done.stderr

        endless = {"inputs": files.for_ever, "no_cache": True}
        with Client(server.url, KEY, patience=0) as hasty, Client(server.url, KEY) as client:
            eventually(lambda: _is_full(hasty, files.counter, endless))
            with ThreadPoolExecutor() as pool:
                blocking = [job for job in hasty.jobs() if not job.finished]
                waiting = pool.submit(client.submit, files.model, no_benchmark=True, no_cache=True)
                eventually(lambda: "Trying again" in caplog.text or waiting.done())
                for job in blocking:
                    hasty.cancel(job)
                assert client.wait(waiting.result()).status == "succeeded"
        assert "Trying again" in caplog.text


def _is_full(client, model, order):
    """Whether the worker is busy and the queue has no room."""
    busy = any(client.jobs(status="running"))
    try:
        client.submit(model, **order)
    except ServiceError as error:
        return busy and error.code == "queue-full"
    return False


def test_a_waiting_command_says_why_and_rides_out_a_restart(files, tmp_path):
    data, out = tmp_path / "data", tmp_path / "out.onnx"
    with serve(data, "--no-worker") as first:
        words = [files.model, "-o", out, "--no-benchmark", "--server", first.url]
        with started("optimize", *words) as command:
            read_until(command, "worker")
            first.process.terminate()
            first.process.wait(PATIENCE)
            read_until(command, "Trying again")
            with serve(data, "--port", urlsplit(first.url).port), Client(first.url) as client:
                assert command.wait(PATIENCE) == 0
                assert len(list(client.jobs())) == 1
    assert_is_optimized_layer(out)
