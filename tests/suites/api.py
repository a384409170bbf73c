"""Schemathesis against a server of our own: `scripts/test tests/suites/api.py`."""

import subprocess

from tests.service import FOLDRY, environment


def test_no_request_gets_an_internal_error_or_hangs(server, files, tmp_path):
    server.job(server.submit(files.model))
    command = [FOLDRY.with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
    command += ["--checks", "not_a_server_error", "--max-examples", "100", "--seed", "0"]
    command += ["--request-timeout", "90", "--continue-on-failure"]
    done = subprocess.run(command, cwd=tmp_path, env=environment(no_proxy="*"))
    assert done.returncode == 0
    assert server.job(server.submit(files.model))["status"] == "succeeded"
