"""A server with API keys, and two callers who must know nothing of each other."""

import hashlib
import socket

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.models import assert_is_optimized_layer
from tests.service import foldry, form, problem, serve

KEYS = {"ada": "a" * 24, "bob": "b" * 24}


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    keys = ",".join(f"{name}:{key}" for name, key in KEYS.items())
    with serve(tmp_path_factory.mktemp("team"), FOLDRY_API_KEYS=keys) as server:
        yield server


def caller(team, name):
    headers = {"Authorization": f"Bearer {KEYS[name]}"}
    return httpx.Client(base_url=team.url, headers=headers, timeout=60, trust_env=False)


def test_every_route_but_a_few_needs_a_key(team):
    routes = team.http.get("/openapi.json").json()["paths"]
    assert team.http.get("/healthz").status_code == 200
    for path in routes.keys() - {"/healthz"}:
        for method in routes[path]:
            response = team.http.request(method, path, headers={"Authorization": "Bearer wrong"})
            assert "FOLDRY_API_KEY" in problem(response, 401, "unauthorized")


def test_the_key_is_checked_before_the_body_is_read(team):
    with socket.create_connection(("127.0.0.1", httpx.URL(team.url).port), timeout=20) as wire:
        wire.sendall(b"POST /v1/files HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999\r\n\r\n")
        assert wire.recv(12) == b"HTTP/1.1 401"


def test_one_key_cannot_see_or_probe_what_another_has(team, files):
    sha256 = hashlib.sha256(files.model.read_bytes()).hexdigest()
    order = {"model": {"name": "m.onnx", "sha256": sha256}, "options": {"no_benchmark": True}}
    with caller(team, "ada") as ada, caller(team, "bob") as bob:
        file = ada.post("/v1/files", content=files.model.read_bytes()).headers["location"]
        done = ada.post("/v1/optimize", json=order, headers={"Idempotency-Key": "k"})
        assert_is_optimized_layer(done.content)
        job = done.links["describedby"]["url"]
        batch = ada.post("/v1/batches", json={"models": [order]}).headers["location"]

        looks = [job, f"{job}/artifact", f"{job}/events", batch, f"{batch}/summary", file]
        for method, paths in {
            "GET": [*looks, f"{batch}/artifact"],
            "POST": [f"{job}/cancel", f"{job}/rerun", f"{batch}/cancel"],
            "DELETE": [job, batch, file],
        }.items():
            for path in paths:
                problem(bob.request(method, path), 404, "not-found")
        problem(bob.post("/v1/jobs", json=order), 422, "missing-file")
        for query in ("jobs", "batches", f"jobs?model={sha256}", f"jobs?batch={batch[-32:]}"):
            assert bob.get(f"/v1/{query}").json()["total"] == 0
        same = form(("m.onnx", files.model.read_bytes()), cache=True)
        assert not bob.post("/v1/jobs", **same, headers={"Idempotency-Key": "k"}).json()["cached"]
        assert ada.post("/v1/jobs", **same).json()["cached"]
        assert all(ada.get(path).is_success for path in looks)


def test_workers_and_metrics_describe_the_service(team, files):
    with caller(team, "ada") as ada:
        ada.post("/v1/optimize", **form(("bad.onnx", b"no model")))
        (worker,) = ada.get("/v1/workers").json()
        text = ada.get("/metrics").text

    assert (worker["device"], worker["runtime"][:11]) == ("cpu", "onnxruntime")
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert samples["foldry_jobs_total", "cpu", "failed"] == samples["foldry_workers", "cpu"] == 1
    assert samples["foldry_http_request_seconds_count", "GET", "/v1/workers", "200"] == 1


def test_an_address_that_others_can_reach_needs_keys(tmp_path):
    done = foldry("serve", "--host", "0.0.0.0", "--port", 0, "--data-dir", tmp_path)
    assert done.returncode == 2
    assert "FOLDRY_API_KEYS" in done.stderr
