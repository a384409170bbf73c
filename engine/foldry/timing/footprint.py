"""Load time, peak memory and a profile, each model in a process of its own.

A process that has held other models reuses their memory, which would hide this one's.
"""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path
from typing import NotRequired, TypedDict

from foldry.runtime import Feeds
from foldry.timing import probe
from foldry.timing.operators import operator_ms, placement
from foldry_schemas.options import Device


class Footprint(TypedDict):
    load_ms: float
    operator_ms: dict[str, float]
    peak_memory_bytes: NotRequired[int]
    gpu_nodes: NotRequired[int]
    cpu_nodes: NotRequired[dict[str, list[str]]]


def footprint(model: Path, feeds: Feeds, threads: int, device: Device) -> Footprint:
    """Measure a model's file. The profile is left beside it."""
    # Unlike multiprocessing, this does not import the caller's __main__ again.
    child = subprocess.run(
        [sys.executable, "-P", probe.__file__],
        input=pickle.dumps((model, dict(feeds), threads, device)),
        capture_output=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )
    if child.returncode:
        reason = child.stderr.decode(errors="replace").strip().splitlines()[-1:]
        raise RuntimeError(f"measuring memory failed with status {child.returncode}: {reason}")
    load_ms, peak, profile = json.loads(child.stdout.splitlines()[-1])
    events = json.loads(Path(profile).read_text(errors="replace"), strict=False)
    if device != "cpu":
        # The profile times only the launch of a GPU's kernels, and its memory is not the process's.
        gpu_nodes, cpu_nodes = placement(events)
        return Footprint(load_ms=load_ms, operator_ms={}, gpu_nodes=gpu_nodes, cpu_nodes=cpu_nodes)
    return Footprint(load_ms=load_ms, peak_memory_bytes=peak, operator_ms=operator_ms(events))
