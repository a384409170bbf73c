"""Runs the `foldry` command and its service as users do, in processes of their own."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

FOLDRY = Path(sys.executable).with_name("foldry")
PATIENCE = 120


def environment(**settings):
    """Without the developer's own settings, which may name a Redis that is in use."""
    return {k: v for k, v in os.environ.items() if not k.startswith("FOLDRY_")} | settings


def foldry(*words, cwd=None, **settings):
    return subprocess.run(
        [FOLDRY, *map(str, words)],
        cwd=cwd,
        env=environment(**settings),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )


@contextmanager
def started(*words, **settings):
    """A command in a process group of its own, as a shell would start it."""
    with subprocess.Popen(
        [FOLDRY, *map(str, words)],
        env=environment(**settings),
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            process.wait(PATIENCE)


def press_ctrl_c(process):
    os.killpg(process.pid, signal.SIGINT)
    return process.wait(PATIENCE)


def read_until(process, pattern):
    seen = ""
    for line in process.stderr:
        if match := re.search(pattern, line):
            return match
        seen += line
    raise AssertionError(f"The command ended before {pattern!r}:\n{seen}")


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def all_gone(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE:
                return False
    return True


def form(model, *parts, cache=False, **options):
    """Arguments for a POST. Each further part is a name and a path, or as httpx takes it."""
    named = [("model", model), *parts]
    return {
        "files": [(n, (f.name, f.read_bytes()) if isinstance(f, Path) else f) for n, f in named],
        "data": {"options": json.dumps({"no_benchmark": True, **options}), "no_cache": not cache},
    }


@dataclass
class Server:
    process: subprocess.Popen
    url: str
    data_dir: Path
    http: httpx.Client
    log: Future | None = None
    """What it logged once it served, when it has ended."""

    def submit(self, model, *parts, **options):
        """Queue a job, and return its address."""
        response = self.http.post("/v1/jobs", **form(model, *parts, **options))
        assert response.status_code == 202, response.text
        return response.headers["location"]

    def job(self, location, wait=PATIENCE / 2):
        return self.http.get(location, params={"wait": wait}).json()

    def start_endless_job(self, files, **options):
        location = self.submit(files.counter, ("inputs", files.for_ever), **options)
        eventually(lambda: self.job(location, wait=0)["progress"])
        return location

    def stored_files(self):
        """What is in the file store, and what uploads and jobs under way have on disk."""
        return {*self.data_dir.glob("files/*"), *self.data_dir.glob("scratch/*")}

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)


@contextmanager
def serve(data_dir, *flags, **settings):
    with (
        ThreadPoolExecutor() as reader,
        started("serve", "--port", 0, "--data-dir", data_dir, *flags, **settings) as process,
    ):
        url = read_until(process, r"Serving on (\S+)")[1]
        log = reader.submit(process.stderr.read)  # A full pipe would stop the server.
        with httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False) as http:
            yield Server(process, url, data_dir, http, log)


def problem(response, status, code):
    """The detail of a response that has to be this problem."""
    assert response.headers["content-type"] == "application/problem+json"
    document = response.json()
    assert (response.status_code, document["status"], document["code"]) == (status, status, code)
    assert document["type"].endswith(code)
    assert document["title"]
    return document["detail"]
