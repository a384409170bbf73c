import os
import pty
import re
import socket
import subprocess
from contextlib import suppress

import pytest

from foldry_schemas.report import Report
from tests.models import assert_is_optimized_layer
from tests.service import FOLDRY, environment, eventually, foldry, press_ctrl_c, started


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
    screen, terminal = pty.openpty()
    words = [FOLDRY, "optimize", files.model, "-o", tmp_path / "out.onnx", "--no-benchmark"]
    env, shown = environment(TERM="xterm"), b""
    with subprocess.Popen(words, env=env, stdout=subprocess.PIPE, stderr=terminal) as process:
        os.close(terminal)
        with suppress(OSError):  # How Linux says that the other end is closed.
            while chunk := os.read(screen, 4096):
                shown += chunk
        os.close(screen)
        assert process.stdout.read().startswith(b"Wrote")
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
    before = server.job_folders()
    words = [files.counter, "--inputs", files.for_ever, "-o", tmp_path / "out.onnx"]
    with started("optimize", *words, "--server", server.url) as client:
        eventually(lambda: any(any(f.glob("attempt-*")) for f in server.job_folders() - before))
        (folder,) = server.job_folders() - before
        assert press_ctrl_c(client) == 130
    assert server.job(f"/v1/jobs/{folder.name}")["status"] == "cancelled"


@pytest.mark.parametrize("command", ["optimize", "passes", "serve", "worker"])
def test_help_loads_neither_the_engine_nor_the_service(command):
    done = foldry(command, "--help", PYTHONPROFILEIMPORTTIME="1")
    assert done.stdout.startswith(f"usage: foldry {command}")
    assert not imported(done) & {"foldry", "numpy", "foldry_store", "httpx", "rich"}
