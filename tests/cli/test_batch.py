import csv
import json
import shutil
import signal
import zipfile
from pathlib import Path

import psutil
import pytest

from foldry_cli.batches.planning import plan_batch
from foldry_cli.client import Client
from foldry_schemas.errors import FoldryError
from tests.cli.support import on_a_terminal
from tests.models import assert_is_optimized_layer
from tests.service import PATIENCE, eventually, foldry, press_ctrl_c, started


@pytest.fixture
def zoo(files, tmp_path):
    """Two good models and two bad ones, among files that are none."""
    folder = tmp_path / "zoo"
    copies = {
        "a.onnx": files.model,
        "a.npz": files.samples[0],
        "a.long.npz": files.samples[1],
        "deep/=é 1.onnx": files.external,
        "deep/weights/all.bin": files.data,
        "lacks-data.onnx": files.external,
        ".hidden/b.onnx": files.model,
    }
    for name, source in copies.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, folder / name)
    (folder / "cut.onnx").write_bytes(files.model.read_bytes()[:2000])
    (folder / "export.py").write_text("import torch\n")
    (folder / "train.jsonl").write_text('{"text": "a"}\n')
    with zipfile.ZipFile(folder / "photos.zip", "w") as archive:
        archive.writestr("cat.jpg", "")
    return folder


def tasks_of(*given, out=Path("out"), options=(), **more):
    arguments = {"inputs": [], "option_sets": [], "devices": []} | more
    return plan_batch(given, out, options=dict(options), **arguments).tasks


def summary_in(folder):
    return {job["folder"]: job for job in json.loads((folder / "summary.json").read_text())}


def test_bad_files_fail_alone_and_a_server_gives_the_same(server, zoo):
    outcomes = []
    for place in ([], ["--server", server.url]):
        out = zoo / "out"
        words = [zoo, zoo / "absent.onnx", "-o", out, "--no-benchmark", "--json"]
        done = foldry("batch", *words, *place)

        assert done.returncode == 7, done.stderr
        jobs = summary_in(out)
        assert json.loads(done.stdout) == list(jobs.values())
        assert {folder: job["error"] and job["error"]["code"] for folder, job in jobs.items()} == {
            "a": None,
            "cut": "invalid-model",
            "deep/=é 1": None,
            "lacks-data": "invalid-model",
            "absent": "invalid-model",
        }
        assert json.loads((out / "a/report.json").read_text())["check"]["user_samples"] == 2
        with (out / "summary.csv").open(encoding="utf-8", newline="") as file:
            rows = [row | {"id": "", "cached": ""} for row in csv.DictReader(file)]
        for row in rows:
            if row["status"] == "succeeded":
                assert_is_optimized_layer(out / row["result"])
        made = sorted(file for file in out.rglob("*") if file.is_file())
        outcomes.append((rows, made, [file.read_bytes() for file in made if ".onnx" in file.name]))
        assert [task.folder for task in tasks_of(zoo, out=out)] == list(jobs)[:-1]
        shutil.rmtree(out)
    assert outcomes[0] == outcomes[1]


def test_a_name_that_is_too_long_or_too_deep_does_not_refuse_the_batch(server, files, tmp_path):
    (deep := tmp_path / ("d/" * 40)).mkdir(parents=True)
    given = [shutil.copy(files.model, deep), tmp_path / f"{'m' * 300}.onnx"]
    for place in ([], ["--server", server.url]):
        done = foldry("batch", *given, "-o", tmp_path / "out", "--no-benchmark", *place)

        assert done.returncode == 7, done.stderr
        good, bad = summary_in(tmp_path / "out").values()
        assert (good["status"], bad["error"]["code"]) == ("succeeded", "invalid-model")


def test_the_table_prints_in_any_locale(zoo):
    done = foldry("batch", zoo / "é.onnx", "-o", zoo / "out", PYTHONIOENCODING="ascii")
    assert (done.returncode, done.stdout.splitlines()[1].split()[0]) == (7, r"\xe9")


def test_a_shells_star_names_no_samples_or_data_as_models(zoo):
    given = [
        *zoo.glob("a.*"),
        zoo / "a.onnx",
        *zoo.glob("deep/*.onnx"),
        zoo / "deep/weights/all.bin",
    ]
    assert [task.folder for task in tasks_of(*given)] == ["a", "deep/=é 1"]


def test_a_sample_goes_to_the_model_with_the_longest_stem(zoo):
    shutil.copy(zoo / "a.onnx", zoo / "a.long.onnx")
    tasks = tasks_of(zoo / "a.onnx", zoo / "a.long.onnx", zoo / "cut.onnx", inputs=[Path("x.npz")])
    samples = [[sample.name for sample in task.model.inputs] for task in tasks]
    assert samples == [["a.npz"], ["a.long.npz"], ["x.npz"]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_manifest_multiplies_models_option_sets_and_devices(zoo, encoding):
    manifest = {
        "models": [{"model": "a.onnx", "inputs": [], "options": {"opset": 19}}, "deep\\=é 1.onnx"],
        "option_sets": [{}, {"opset": 21, "threads": 2}],
        "devices": ["cpu", "webgpu"],
    }
    text = json.dumps(manifest, indent=1, ensure_ascii=False)
    (zoo / "all.json").write_text(text, encoding, newline="\r\n")

    tasks = tasks_of(zoo / "all.json", options={"opset": 20, "threads": 1})

    assert len(tasks) == 8
    assert not tasks[0].model.inputs
    assert tasks[-1].model.data
    options = {task.folder: task.order.options for task in tasks[1::2]}
    assert {folder: (o.opset, o.threads, o.device) for folder, o in options.items()} == {
        "a/options-1/webgpu": (19, 1, "webgpu"),
        "a/options-2/webgpu": (19, 2, "webgpu"),
        "deep/=é 1/options-1/webgpu": (20, 1, "webgpu"),
        "deep/=é 1/options-2/webgpu": (21, 2, "webgpu"),
    }


@pytest.mark.parametrize(
    ("content", "hint"),
    [
        (b'{"models": ["a.onnx",]}', "line 1"),
        (b'{"models": ["\xe9.onnx"]}', "UTF-8"),
        (b'{"models": [], "option_set": []}', "option_set"),
        (b'{"models": [{"model": "a.onnx", "options": {"opset": 1}}]}', "models.0.options.opset"),
        (b'{"models": []}', "no model"),
    ],
)
def test_a_bad_manifest_is_explained(tmp_path, content, hint):
    (tmp_path / "all.json").write_bytes(content)
    with pytest.raises(FoldryError, match=hint):
        tasks_of(tmp_path / "all.json")


def test_a_models_options_reach_the_server_on_top_of_each_set(server, zoo):
    manifest = {"models": [{"model": "a.onnx", "options": {"threads": 1}}]}
    (zoo / "all.json").write_text(json.dumps(manifest))
    sets = ["--option-set", '{"threads": 2}', "--option-set", '{"target": "onnxruntime"}']
    words = [zoo / "all.json", "-o", zoo / "out", "--no-benchmark", "--server", server.url, *sets]

    printed, shown = on_a_terminal("batch", *words)

    assert printed.startswith(b"Folder")
    assert printed.endswith(b"\n2 succeeded\n")
    assert b"2/2" in shown
    reports = sorted(zoo.glob("out/a/options-?/report.json"))
    options = [json.loads(report.read_text())["options"] for report in reports]
    assert [(o["threads"], o["target"], o["no_benchmark"]) for o in options] == [
        (1, "onnx", True),
        (1, "onnxruntime", True),
    ]


def test_a_result_never_replaces_an_input(server, zoo):
    (zoo / "a").mkdir()
    other = Path(shutil.copy(zoo / "a.onnx", zoo / "a/a.optimized.onnx"))
    words = ["-o", zoo, "--no-benchmark", "--server", server.url]

    assert foldry("batch", zoo / "a.onnx", other, *words).returncode == 0  # It gives way: `a-2`.
    manifest = zoo / "a/report.json"
    manifest.write_text(text := '{"models": ["../a.onnx"]}')
    assert foldry("batch", manifest, *words).returncode == 7
    assert "is an input" in summary_in(zoo)["a"]["error"]["detail"]
    assert (manifest.read_text(), other.read_bytes()) == (text, (zoo / "a.onnx").read_bytes())
    assert foldry("batch", zoo, *words).returncode == 2


def test_a_missed_speedup_leaves_a_report_and_no_result(server, zoo):
    words = ["batch", zoo / "a.onnx", "-o", zoo / "out", "--server", server.url, "--csv"]
    assert foldry(*words, "--min-speedup", "0.01").returncode == 0
    done = foldry(*words, "--min-speedup", "1000")

    (row,) = csv.DictReader(done.stdout.splitlines())
    assert (done.returncode, row["status"], row["result"]) == (6, "failed", "")
    assert float(row["speedup"]) < 1000
    assert [file.name for file in (zoo / "out/a").iterdir()] == ["report.json"]
    assert foldry(*words, "--min-speedup", "2", "--no-benchmark").returncode == 2


@pytest.fixture
def stuck(files, tmp_path):
    """A folder whose first job never ends."""
    folder = tmp_path / "stuck"
    folder.mkdir()
    for name, file in {
        "a.onnx": files.counter,
        "a.npz": files.for_ever,
        "b.onnx": files.model,
    }.items():
        shutil.copy(file, folder / name)
    return folder


def test_a_local_job_that_crashes_fails_alone(stuck, tmp_path):
    out = tmp_path / "out"
    with started("batch", stuck, "-o", out, "--no-benchmark") as command:
        eventually(lambda: any(out.glob(".foldry-*/results")))
        helpers = psutil.Process(command.pid).children()
        (job,) = [child for helper in helpers for child in helper.children()]
        job.send_signal(signal.SIGSEGV)
        assert command.wait(PATIENCE) == 7
    assert summary_in(out)["a"]["error"]["code"] == "crashed"
    assert_is_optimized_layer(out / "b/b.optimized.onnx")
    assert {file.name for file in out.iterdir()} == {"b", "summary.csv", "summary.json"}


def test_ctrl_c_cancels_the_batch_on_the_server(server, stuck, tmp_path):
    words = ["batch", stuck, "-o", tmp_path / "out", "--no-cache", "--server", server.url]
    with Client(server.url) as client, started(*words) as command:
        eventually(lambda: any(not batch.finished for batch in client.batches()))
        assert press_ctrl_c(command) == 130
        assert client.wait_for_batch(next(client.batches()))[0].status == "cancelled"
    assert not (tmp_path / "out/summary.json").exists()
