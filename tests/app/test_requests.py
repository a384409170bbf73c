"""What the API answers by itself, before any worker is involved."""

import re

import pytest

from foldry_schemas.options import Options
from tests.service import form, problem, serve

MODEL = ("m.onnx", b"never read")
FILE = {"name": "m.onnx", "sha256": "0" * 64}


@pytest.mark.parametrize(
    ("request_", "code", "hint"),
    [
        (form(MODEL, targt="onnx"), "invalid-options", "did you mean 'target'"),
        (form(MODEL, opset=3), "invalid-options", "'opset'"),
        ({"files": {"model": MODEL}, "data": {"options": "{"}}, "invalid-options", "JSON"),
        ({"files": {"inputs": MODEL}}, "invalid-request", "'model' is missing"),
        ({"files": {"file": MODEL}}, "invalid-request", "Unknown part 'file'"),
        (form(MODEL, ("data", MODEL)), "invalid-request", "clashes"),
        (form(("m" * 300, b"x")), "invalid-request", "too long"),
        (form(MODEL, ("result_name", (None, "../x"))), "invalid-request", "without a folder"),
        ({"content": b"model"}, "invalid-request", "multipart/form-data"),
        ({"json": {}}, "invalid-request", "model: Field required"),
        ({"json": {"model": FILE, "options": {"opset": 3}}}, "invalid-options", "options.opset"),
        ({"json": {"model": {**FILE, "name": "../m"}}}, "invalid-request", "plain relative path"),
        ({"json": {"model": FILE}}, "missing-file", "PUT /v1/files/000"),
        (
            {"content": b"--b\r\n", "headers": {"content-type": "multipart/form-data; boundary=b"}},
            "invalid-request",
            "ends early",
        ),
    ],
)
def test_a_bad_form_is_explained_and_leaves_nothing(server, request_, code, hint):
    before = server.stored_files()
    assert hint in problem(server.http.post("/v1/jobs", **request_), 422, code)
    assert server.stored_files() <= before


@pytest.mark.parametrize("path", ["/v1/jobs/0", "/v1/jobs/0/artifact", "/v1/jobs/0/events", "/v2"])
def test_what_does_not_exist_is_a_problem_too(server, path):
    problem(server.http.get(path), 404, "not-found")


def test_the_upload_limit_is_stated_and_held_with_or_without_a_length(tmp_path):
    with serve(tmp_path, "--no-worker", FOLDRY_MAX_UPLOAD="1KiB") as server:
        sized = server.http.build_request("POST", "/v1/jobs", **form(("m.onnx", bytes(2000))))
        chunked = server.http.build_request(
            "POST",
            "/v1/jobs",
            content=iter([sized.read()]),
            headers={"content-type": sized.headers["content-type"]},
        )
        for request in (sized, chunked):
            assert "1.0KiB" in problem(server.http.send(request), 413, "limit-exceeded")
        assert "1.0KiB" in server.http.get("/openapi.json").json()["info"]["description"]
        assert not server.stored_files()


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "other.test"},
        {"host": "localhost.other.test:8000"},
        {"host": "["},
        {"origin": "https://other.test"},
        {"origin": "null"},
        {"host": "localhost:8000", "origin": "http://localhost:3000"},
    ],
)
def test_other_sites_are_refused(server, headers):
    response = server.http.post("/v1/jobs", **form(MODEL), headers=headers)
    assert "FOLDRY_ALLOWED_HOSTS" in problem(response, 403, "forbidden")


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "localhost:8000", "origin": "http://localhost:8000"},
        {"host": "[::1]:8000"},
        {"host": "B.test"},
        {"origin": "https://a.test"},  # Behind a proxy that replaces Host.
    ],
)
def test_the_servers_own_names_are_served(server, headers):
    assert server.http.get("/healthz", headers=headers).json() == {"status": "ok"}


def test_passes_are_the_engines(server):
    from foldry.catalog import catalog

    assert server.http.get("/v1/passes").json() == [rule.model_dump() for rule in catalog()]


def test_openapi_describes_every_option_and_refers_to_nothing_missing(server):
    response = server.http.get("/openapi.json")
    schemas = response.json()["components"]["schemas"]

    assert set(re.findall(r'#/components/schemas/([^"]+)', response.text)) <= set(schemas)
    assert set(schemas["Options"]["properties"]) == set(Options.model_fields)
