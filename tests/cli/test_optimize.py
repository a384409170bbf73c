import json
import re
import shutil
import socket

import pytest

from foldry_cli.client import Client
from foldry_schemas.report import Report
from tests.cli.support import on_a_terminal
from tests.models import assert_is_optimized_layer
from tests.service import eventually, foldry, press_ctrl_c, started


def imported(done):
    return set(re.findall(r"^import time:.*\| +(\w+)", done.stderr, re.MULTILINE))


def test_a_local_job_writes_result_report_and_summary_without_the_service(files, tmp_path):
    out, report = tmp_path / "new" / "out.onnx", tmp_path / "report.json"
    samples = [word for sample in files.samples for word in ("--inputs", sample)]

    done = foldry(
        "optimize",
        files.model,
        "-o",
        out,
        "--report",
        report,
        *samples,
        PYTHONPROFILEIMPORTTIME="1",
    )

    assert_is_optimized_layer(out)
    assert Report.model_validate_json(report.read_text()).check.user_samples == 2
    assert re.search(r"Check +verified.*\nSpeed .*95% interval", done.stdout)
    assert re.search(r"Nodes +3 -> 1", done.stdout)
    assert "onnxruntime" in imported(done)
    assert not imported(done) & {"foldry_app", "foldry_store", "foldry_workers", "httpx", "rich"}


def test_progress_shows_on_a_terminal_and_stays_out_of_the_summary(files, tmp_path):
    printed, shown = on_a_terminal(
        "optimize", files.model, "-o", tmp_path / "o.onnx", "--no-benchmark"
    )
    assert printed.startswith(b"Wrote")
    assert b"Checking" in shown


def test_a_server_gives_the_same_files_as_a_local_job(server, files, tmp_path):
    written = []
    for name, flags in (("here", []), ("there", ["--server", server.url])):
        out = tmp_path / name / "résultat 1.onnx"
        done = foldry("optimize", files.external, "-o", out, "--no-benchmark", *flags)
        assert done.returncode == 0, done.stderr
        written.append({file.name: file.read_bytes() for file in out.parent.iterdir()})
    assert written[0] == written[1]
    assert len(written[0]) == 2
    assert_is_optimized_layer(out)


@pytest.mark.parametrize(
    ("words", "exit_code", "hint"),
    [
        (["absent.onnx"], 3, "absent.onnx"),
        (["cut.onnx"], 3, "cut.onnx"),
        (["cut.onnx", "--inputs", "absent.npz"], 3, "absent.npz"),
        (["cut.onnx", "--fast"], 2, "--fast"),
        (["cut.onnx", "--threads", "none"], 2, "'threads'"),
        (["cut.onnx", "--shape", "1,3"], 2, "NAME:SIZES"),
        (["cut.onnx", "--report", "cut.onnx"], 2, "overwrite"),
    ],
)
def test_bad_input_is_explained_and_leaves_nothing(files, tmp_path, words, exit_code, hint):
    (tmp_path / "cut.onnx").write_bytes(files.model.read_bytes()[:2000])
    done = foldry("optimize", *words, "-o", "out.onnx", cwd=tmp_path)

    assert (done.returncode, done.stdout) == (exit_code, "")
    assert hint in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
    assert [file.name for file in tmp_path.iterdir()] == ["cut.onnx"]


def test_a_servers_error_has_the_local_exit_code(server, files, tmp_path):
    words = ["-o", tmp_path / "out.onnx", "--skip", "nothing", "--server", server.url]
    done = foldry("optimize", files.model, *words)
    assert done.returncode == 2
    assert "'nothing'" in done.stderr


def test_a_server_that_does_not_answer_is_explained(files, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        done = foldry("optimize", files.model, "-o", tmp_path / "out.onnx", "--server", address)
    assert done.returncode == 5
    assert "foldry serve" in done.stderr


def test_ctrl_c_cancels_the_job_on_the_server(server, files, tmp_path):
    words = [files.counter, "--inputs", files.for_ever, "-o", tmp_path / "out.onnx"]
    with Client(server.url) as client, started("optimize", *words, "--server", server.url) as cli:
        eventually(lambda: list(client.jobs(status="running")))
        (job,) = client.jobs(status="running")
        assert press_ctrl_c(cli) == 130
        assert client.job(job, wait=30).status == "cancelled"


def test_a_cached_job_says_so_and_imports_little(server, files, tmp_path):
    words = ["optimize", files.model, "-o", tmp_path / "out.onnx", "--no-benchmark", "--json"]
    words += ["--server", server.url]
    foldry(*words)
    (tmp_path / "out.onnx").unlink()
    again = foldry(*words, PYTHONPROFILEIMPORTTIME="1")

    outcome = json.loads(again.stdout)
    assert (outcome["status"], outcome["cached"], outcome["error"]) == ("succeeded", True, None)
    assert_is_optimized_layer(*outcome["files"])
    assert not imported(again) & {"numpy", "onnx", "rich", "redis"}
    assert not json.loads(foldry(*words, "--no-cache").stdout)["cached"]


@pytest.mark.parametrize(
    ("words", "exit_code", "code"),
    [
        (["--inputs", "absent.npz"], 3, "invalid-inputs"),
        (["--fast"], 2, "invalid-options"),
        (["--min-speedup", "nan"], 2, "invalid-options"),
        (["--min-speedup", "2", "--no-benchmark"], 2, "invalid-options"),
        (["--server", "ftp://127.0.0.1"], 2, "invalid-options"),
    ],
)
def test_an_error_is_json_too(files, tmp_path, words, exit_code, code):
    done = foldry("optimize", files.model, "-o", "out.onnx", "--json", *words, cwd=tmp_path)
    outcome = json.loads(done.stdout)
    assert (done.returncode, outcome["status"]) == (exit_code, "failed")
    assert outcome["error"]["code"] == code


def test_a_missed_speedup_leaves_the_report_and_no_new_result(server, files, tmp_path):
    out, report = tmp_path / "out.onnx", tmp_path / "report.json"
    out.write_text("earlier")
    words = ["optimize", files.model, "-o", out, "--report", report, "--min-speedup"]
    for place in ([], ["--server", server.url]):
        done = foldry(*words, "1000", *place)
        assert (done.returncode, out.read_text()) == (6, "earlier")
        assert "1000x" in done.stderr
        assert "Wrote" not in done.stdout
        assert Report.model_validate_json(report.read_text()).timing
        report.unlink()
    assert foldry(*words, "0.01", *place).returncode == 0
    assert_is_optimized_layer(out)


def test_a_servers_result_does_not_replace_the_weights(server, files, tmp_path):
    model = shutil.copy(files.external, tmp_path)
    shutil.copytree(files.data.parent, tmp_path / "weights")
    done = foldry("optimize", model, "-o", tmp_path / "weights/all.bin", "--server", server.url)
    assert done.returncode == 2
    assert (tmp_path / "weights/all.bin").read_bytes() == files.data.read_bytes()


@pytest.mark.parametrize("command", ["optimize", "batch", "passes", "serve", "worker"])
def test_help_loads_neither_the_engine_nor_the_service(command):
    done = foldry(command, "--help", PYTHONPROFILEIMPORTTIME="1")
    assert done.stdout.startswith(f"usage: foldry {command}")
    assert not imported(done) & {"foldry", "numpy", "foldry_store", "httpx", "rich"}
