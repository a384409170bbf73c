"""A program that loads and runs one model, and prints what that took.

It is run by its path and imports only the runtime, so that it starts quickly.
"""

import json
import pickle
import re
import resource
import sys
import time
from functools import partial
from pathlib import Path

import psutil

from foldry import runtime


def main() -> None:
    model, feeds, threads, device = pickle.load(sys.stdin.buffer)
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
    print(json.dumps([load_ms, peak, session.end_profiling()]))


def _run_twice(session: runtime.Session, feeds: runtime.Feeds) -> None:
    call = runtime.bind(session, feeds)
    call()
    call()


def _peak_bytes() -> int:
    # On Linux ru_maxrss starts from the parent's peak; macOS counts it afresh, and in bytes.
    if sys.platform == "linux":
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


if __name__ == "__main__":
    main()
