import io
import json
import zipfile

import httpx
import pytest

from tests.models import assert_is_optimized_layer
from tests.service import form, problem


def linked_job(server, response):
    return server.job(response.links["describedby"]["url"])


def test_optimize_answers_with_the_result_and_links_to_its_evidence(server, files):
    samples = [("inputs", sample) for sample in files.samples]
    response = server.http.post("/v1/optimize", **form(files.model, *samples, no_benchmark=False))

    assert_is_optimized_layer(response.content)
    assert 'filename="layer.optimized.onnx"' in response.headers["content-disposition"]
    report = linked_job(server, response)["report"]
    assert (report["check"]["verdict"], report["check"]["user_samples"]) == ("verified", 2)
    assert report["timing"]["rounds"] > 0


def test_a_job_is_queued_awaited_and_fetched(server, files):
    response = server.http.post("/v1/jobs", **form(files.model))
    location = response.headers["location"]
    assert (response.status_code, response.json()["status"]) == (202, "queued")
    assert location == f"/v1/jobs/{response.json()['id']}"

    job = server.job(location)
    artifact = server.http.get(f"{location}/artifact").content

    assert (job["status"], job["artifact"]["size_bytes"]) == ("succeeded", len(artifact))
    assert_is_optimized_layer(artifact)


def test_events_replay_every_step_and_end_with_the_job(server, files):
    location = server.submit(files.model)
    for _ in ("while it runs", "once it has ended"):
        lines = server.http.get(f"{location}/events").text.splitlines()
        data = [json.loads(line[5:]) for line in lines if line.startswith("data:")]
        steps = [event for event in data if "stage" in event]

        assert steps[0]["stage"] == "read"
        assert (data[-1]["status"], data[-1]["progress"]) == ("succeeded", steps)


@pytest.mark.parametrize("way", ["data", "model", "zip"])
def test_external_data_goes_in_as_parts_or_a_zip_and_comes_back_zipped(
    server, files, tmp_path, way
):
    if way == "zip":
        with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
            archive.write(files.external, "external.onnx")
            archive.write(files.data, "weights/all.bin")
        request = form(tmp_path / "in.zip")
    else:
        request = form(files.external, (way, ("weights/all.bin", files.data.read_bytes())))

    response = server.http.post("/v1/optimize", **request)

    assert response.headers["content-type"] == "application/zip"
    zipfile.ZipFile(io.BytesIO(response.content)).extractall(tmp_path)
    model, _data = linked_job(server, response)["artifact"]["members"]
    assert_is_optimized_layer(tmp_path / model)


@pytest.mark.parametrize("name", ['mö"del 模型; x.onnx', "../../up.onnx", "no-suffix", "-o.onnx"])
def test_any_file_name_stays_text(server, files, name):
    response = server.http.post("/v1/optimize", **form((name, files.model.read_bytes())))
    assert_is_optimized_layer(response.content)


def test_a_failed_job_explains_itself_without_the_servers_paths(server, files):
    response = server.http.post("/v1/optimize", **form(files.external))

    detail = problem(response, 422, "invalid-model")
    assert "weights/all.bin" in detail
    assert str(server.data_dir) not in detail
    job = linked_job(server, response)
    assert (job["status"], job["error"]) == ("failed", response.json())


def test_cancelling_frees_the_worker_for_the_next_job(server, files):
    running = server.start_endless_job(files)
    dropped, kept = server.submit(files.model), server.submit(files.model)
    assert server.job(kept, wait=0.1)["status"] == "queued"
    problem(server.http.get(f"{kept}/artifact"), 409, "not-ready")

    for location in (dropped, running):
        assert server.http.post(f"{location}/cancel").json()["status"] == "cancelled"

    assert server.job(kept)["status"] == "succeeded"
    assert server.job(dropped)["progress"] == []
    problem(server.http.get(f"{running}/artifact"), 409, "cancelled")
    assert server.http.post(f"{kept}/cancel").json()["status"] == "succeeded"


def test_a_caller_who_hangs_up_does_not_hold_the_worker(server, files):
    request = form(files.counter, ("inputs", files.for_ever))
    with pytest.raises(httpx.ReadTimeout):
        server.http.post("/v1/optimize", **request, timeout=httpx.Timeout(60, read=0.5))
    assert server.job(server.submit(files.model))["status"] == "succeeded"


def test_an_identical_job_is_answered_at_once_and_a_rerun_is_not(server, files):
    first = server.job(server.submit(files.model, opset=22))

    cached = server.http.post("/v1/jobs", **form(files.model, opset=22, cache=True)).json()
    rerun = server.job(server.http.post(f"/v1/jobs/{cached['id']}/rerun").headers["location"])

    assert (cached["status"], cached["cached"]) == ("succeeded", True)
    assert cached["report"] == first["report"] != rerun["report"]
    assert (rerun["status"], rerun["cached"]) == ("succeeded", False)


@pytest.mark.parametrize("name", ["out.zip", "out.onnxtxt"])
def test_the_cache_never_answers_in_the_format_of_another_name(server, files, name):
    def optimize(*parts):
        request = form(files.model, *parts, cache=True, search_seconds=len(name))
        return server.http.post("/v1/optimize", **request).content

    named = optimize(("result_name", (None, name)))
    assert_is_optimized_layer(plain := optimize())
    assert optimize(("result_name", (None, name))) == named != plain


def test_a_download_can_be_resumed(server, files):
    server.job(location := server.submit(files.model))
    whole = server.http.get(f"{location}/artifact").content

    def part(range_):
        return server.http.get(f"{location}/artifact", headers={"Range": f"bytes={range_}"})

    assert part("0-9").content + part("10-").content == whole
    assert (part("-5").status_code, part("-5").content) == (206, whole[-5:])
    problem(part(f"{len(whole)}-"), 416, "invalid-request")
