"""What loading and running a model takes, for a fresh process to find out.

It imports only the runtime, so that the process starts quickly.
"""

import re
import resource
import sys
import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from foldry import runtime

if TYPE_CHECKING:
    from foldry_schemas.options import Device


def probe(
    model: Path, feeds: runtime.Feeds, threads: int, device: "Device"
) -> tuple[float, int, Path]:
    """Milliseconds to load, the peak of memory, and the file of a profile."""
    load = partial(runtime.open_session, model, optimized=True, threads=threads, device=device)
    if device != "cpu":
        load()  # Starting the driver is not the model's cost.
    idle, start = psutil.Process().memory_info().rss, time.perf_counter()
    session = load()
    load_ms = 1000 * (time.perf_counter() - start)
    _run_twice(session, feeds)
    peak = _peak_bytes() - idle
    del session  # The profiler's own memory must not count, hence a second session.
    session = load(profile=model)
    _run_twice(session, feeds)
    return load_ms, peak, Path(session.end_profiling())


def _run_twice(session: runtime.Session, feeds: runtime.Feeds) -> None:
    call = runtime.bind(session, feeds)
    call()
    call()


def _peak_bytes() -> int:
    # On Linux ru_maxrss starts from the parent's peak; macOS counts it afresh, and in bytes.
    if sys.platform == "linux":
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
