"""A service of the benchmark's own: the API with its Redis, and workers."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx

PATIENCE_SECONDS = 300
Process = subprocess.Popen[bytes]


class Service:
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder, self.data_dir, self._stack = folder, folder / "data", stack
        self.api, self.url = self._start(r"Serving on (\S+) ", "serve", "--port=0", "--no-worker")
        self.http = stack.enter_context(self.connect())

    def connect(self) -> httpx.Client:
        """A client for which any refusal is an error."""
        return httpx.Client(
            base_url=self.url,
            timeout=PATIENCE_SECONDS,
            trust_env=False,
            event_hooks={"response": [_raise_if_refused]},
        )

    def add_worker(self) -> Process:
        return self._start(r"Waiting for (\w+) jobs", "worker")[0]

    def _start(self, ready: str, *words: str) -> tuple[Process, str]:
        """Wait until the command's log matches `ready`, whose group is returned too."""
        descriptor, name = tempfile.mkstemp(".log", dir=self.folder)
        process = subprocess.Popen(
            [Path(sys.executable).with_name("foldry"), *words, "--data-dir", self.data_dir],
            # The user's own settings may name a Redis that is in use.
            env={k: v for k, v in os.environ.items() if not k.startswith("FOLDRY_")},
            stderr=descriptor,
            start_new_session=True,
        )
        os.close(descriptor)
        self._stack.callback(_stop, process)
        while not (match := re.search(ready, log := Path(name).read_text())):
            if process.poll() is not None:
                raise SystemExit(f"foldry {words[0]} did not start:\n{log}")
            time.sleep(0.05)
        return process, match[1]


@contextmanager
def running(parent: Path | None) -> Iterator[Service]:
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir=parent))
        yield Service(Path(folder), stack)


def _stop(process: Process) -> None:
    process.send_signal(signal.SIGINT)
    process.wait()


def _raise_if_refused(response: httpx.Response) -> None:
    if response.is_error:
        raise RuntimeError(f"{response.url} answered {response.read()!r}")
