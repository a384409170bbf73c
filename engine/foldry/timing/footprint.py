"""Load time, peak memory and a profile, each model in a process of its own.

A process that has held other models reuses their memory, which would hide this one's.
"""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path
from typing import TypedDict

from foldry.runtime import Feeds
from foldry.timing import probe
from foldry.timing.operators import operator_ms


class Footprint(TypedDict):
    load_ms: float
    peak_memory_bytes: int
    operator_ms: dict[str, float]


def footprint(model: Path, feeds: Feeds, threads: int) -> Footprint:
    """Measure a model's file. The profile is left beside it."""
    # Unlike multiprocessing, this does not import the caller's __main__ again.
    child = subprocess.run(
        [sys.executable, "-P", probe.__file__],
        input=pickle.dumps((model, dict(feeds), threads)),
        capture_output=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )
    if child.returncode:
        reason = child.stderr.decode(errors="replace").strip().splitlines()[-1:]
        raise RuntimeError(f"measuring memory failed with status {child.returncode}: {reason}")
    load_ms, peak, profile = json.loads(child.stdout.splitlines()[-1])
    events = json.loads(Path(profile).read_text(errors="replace"), strict=False)
    return Footprint(load_ms=load_ms, peak_memory_bytes=peak, operator_ms=operator_ms(events))
