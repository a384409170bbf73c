"""Load time, peak memory and a profile, each model in a process of its own.

A process that has held other models reuses their memory, which would hide this one's.
"""

import json
import os
import pickle
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import TypedDict

import psutil

from foldry import runtime
from foldry.runtime import Feeds
from foldry.timing.host import kernel_field
from foldry.timing.operators import operator_ms


class Footprint(TypedDict):
    load_ms: float
    peak_memory_bytes: int
    operator_ms: dict[str, float]


def footprint(model: Path, feeds: Feeds, threads: int) -> Footprint:
    # Unlike multiprocessing, this does not import the caller's __main__ again.
    child = subprocess.run(
        [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()"],
        input=pickle.dumps((model, dict(feeds), threads)),
        capture_output=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )
    if child.returncode:
        reason = child.stderr.decode(errors="replace").strip().splitlines()[-1:]
        raise RuntimeError(f"measuring memory failed with status {child.returncode}: {reason}")
    result: Footprint = json.loads(child.stdout.splitlines()[-1])
    return result


def _serve() -> None:
    model, feeds, threads = pickle.load(sys.stdin.buffer)
    idle, start = psutil.Process().memory_info().rss, time.perf_counter()
    session = runtime.open_session(model, optimized=True, threads=threads)
    load_ms = 1000 * (time.perf_counter() - start)
    _run_twice(session, feeds)
    peak = _peak_bytes() - idle
    del session  # The profiler's own memory must not count, hence a second session.
    session = runtime.open_session(model, optimized=True, threads=threads, profile=model)
    _run_twice(session, feeds)
    profile = Path(session.end_profiling())
    events = json.loads(profile.read_text(errors="replace"), strict=False)
    profile.unlink()
    result = Footprint(load_ms=load_ms, peak_memory_bytes=peak, operator_ms=operator_ms(events))
    print(json.dumps(result))


def _run_twice(session: runtime.Session, feeds: Feeds) -> None:
    call = runtime.bind(session, feeds)
    call()
    call()


def _peak_bytes() -> int:
    # On Linux ru_maxrss starts from the parent's peak; macOS counts it afresh, and in bytes.
    if peak := kernel_field("self/status", "VmHWM"):
        return 1024 * int(peak.split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
