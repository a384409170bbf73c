"""Runs that can fail, or run away, without taking the job with them."""

import threading
import time
from pathlib import Path
from typing import Any

import psutil

from foldry import runtime
from foldry.runtime import Feeds
from foldry_schemas.options import Device

Outputs = dict[str, Any]
_POLL_SECONDS = 0.02


class RejectedError(Exception):
    """The runtime would not load a model, or not run it on some inputs."""


class RunawayError(RejectedError):
    """A run was stopped for taking too much time or memory."""


class Runner:
    """A loaded model. `observed` maps the labels of results to the outputs that hold them."""

    def __init__(
        self, path: Path, observed: dict[str, str], *, optimized: bool, threads: int, device: Device
    ) -> None:
        try:
            self._session = runtime.open_session(
                path, optimized=optimized, threads=threads, device=device
            )
        except Exception as error:  # The runtime's errors share no narrower base.
            raise RejectedError(runtime.explain(error)) from None
        self._observed = observed

    def run(self, feeds: Feeds, seconds: float) -> Outputs:
        options, done = runtime.RunOptions(), threading.Event()
        watchdog = threading.Thread(target=_watch, args=(options, done, seconds), daemon=True)
        watchdog.start()
        try:
            results = runtime.bind(self._session, feeds, options)()
        except Exception as error:
            if options.terminate:
                raise RunawayError("the run took too much time or memory") from None
            raise RejectedError(runtime.explain(error)) from None
        finally:
            done.set()
            watchdog.join()
        names = [output.name for output in self._session.get_outputs()]
        by_name = dict(zip(names, results, strict=True))
        return {label: by_name[name] for label, name in self._observed.items()}


def _watch(options: runtime.RunOptions, done: threading.Event, seconds: float) -> None:
    deadline, process = time.monotonic() + seconds, psutil.Process()
    ceiling = process.memory_info().rss + psutil.virtual_memory().available // 2
    while not done.wait(_POLL_SECONDS):
        if time.monotonic() > deadline or process.memory_info().rss > ceiling:
            options.terminate = True
