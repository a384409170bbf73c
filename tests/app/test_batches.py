import csv
import io
import json
import zipfile

from tests.models import assert_is_optimized_layer
from tests.service import form, problem


def test_a_bad_file_fails_alone_and_the_results_come_in_one_download(server, files):
    model = files.model.read_bytes()
    response = server.http.post(
        "/v1/batches",
        files=[("model", each) for each in [("a.onnx", model), ("=1+1", b"?"), ("A.onnx", model)]],
        data={
            "options": [json.dumps({"no_benchmark": True, "opset": n}) for n in (20, 21)],
            "device": ["cpu", "cuda"],
        },
    )
    batch = response.headers["location"]

    counts = server.job(batch)["counts"]
    archive = zipfile.ZipFile(io.BytesIO(server.http.get(f"{batch}/artifact").content))
    table = server.http.get(f"{batch}/summary?format=csv").text

    assert (counts["succeeded"], counts["failed"]) == (4, 8)
    assert archive.read("summary.csv").decode() == table
    assert json.loads(archive.read("summary.json")) == server.http.get(f"{batch}/summary").json()
    rows = list(csv.DictReader(io.StringIO(table)))
    assert {row["model"] for row in rows} == {"a.onnx", "'=1+1", "A.onnx"}
    assert all("No worker" in row["error"] for row in rows if row["device"] == "cuda")
    for result in filter(None, (row["result"] for row in rows)):
        assert_is_optimized_layer(archive.read(result))
    assert json.loads(archive.read("A-2/options-2/cpu/report.json"))["after"]["opset"] == 21


def download(server, *models):
    """The zip of a batch of these parts, and the rows of its summary."""
    response = server.http.post("/v1/batches", **form(*models))
    assert response.status_code == 202, response.text
    server.job(batch := response.headers["location"])
    archive = zipfile.ZipFile(io.BytesIO(server.http.get(f"{batch}/artifact").content))
    return archive, list(csv.DictReader(io.StringIO(archive.read("summary.csv").decode())))


def test_the_summary_names_a_result_with_external_data_as_the_download_has_it(server, files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as model:
        model.write(files.external, "net.onnx")
        model.write(files.data, "weights/all.bin")

    archive, (row,) = download(server, ("net.zip", packed.getvalue()))

    assert zipfile.is_zipfile(archive.open(row["result"]))


def test_a_name_that_is_not_valid_does_not_refuse_the_batch(server, files):
    names = ["模" * 100 + ".onnx", "deep/" * 40 + "a.onnx", ".."]
    first, *others = [(name, files.model.read_bytes()) for name in names]

    archive, rows = download(server, first, *(("model", each) for each in others))

    assert [row["model"] for row in rows] == ["模" * 83 + ".onnx", "a.onnx", "model"]
    for row in rows:
        assert_is_optimized_layer(archive.read(row["result"]))


def test_a_result_that_the_store_has_lost_does_not_break_the_download(server, files):
    response = server.http.post("/v1/batches", **form(files.model, ("model", files.model)))
    server.job(batch := response.headers["location"])
    lost, _ = server.http.get(f"{batch}/summary").json()
    (blob,) = server.data_dir.glob(f"files/{lost['id']}-*")
    blob.unlink()

    archive = zipfile.ZipFile(io.BytesIO(server.http.get(f"{batch}/artifact").content))

    assert json.loads(archive.read("layer/error.json"))["code"] == "not-found"
    assert_is_optimized_layer(archive.read("layer-2/layer.optimized.onnx"))
    server.http.delete(batch)


def test_a_batch_is_cancelled_and_deleted_whole(server, files):
    def file(path):
        sha256 = server.http.post("/v1/files", content=path.read_bytes()).json()["sha256"]
        return {"name": path.name, "sha256": sha256}

    order = {"models": [{"model": file(files.counter), "inputs": [file(files.for_ever)]}] * 3}
    first, again = (
        server.http.post("/v1/batches", json=order, headers={"Idempotency-Key": "batch"})
        for _ in range(2)
    )
    batch = first.headers["location"]
    assert again.headers["location"] == batch
    problem(server.http.get(f"{batch}/artifact"), 409, "not-ready")

    assert server.http.post(f"{batch}/cancel").json()["counts"]["cancelled"] == 3
    assert server.http.delete(batch).status_code == 204

    problem(server.http.get(batch), 404, "not-found")
    assert server.http.get("/v1/jobs", params={"batch": first.json()["id"]}).json()["total"] == 0


def test_a_batch_past_the_limit_is_refused(server):
    models = [{"model": {"name": "m", "sha256": "0" * 64}}] * 101
    response = server.http.post("/v1/batches", json={"models": models, "option_sets": [{}] * 100})
    assert "10,100 jobs" in problem(response, 413, "limit-exceeded")
