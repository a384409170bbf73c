"""Load time, peak memory and a profile, each model in a process of its own.

A process that has held other models reuses their memory, which would hide this one's.
"""

import json
from functools import partial
from pathlib import Path
from typing import NotRequired, TypedDict

from foldry.isolation import isolated
from foldry.probe import probe
from foldry.runtime import Feeds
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
    load_ms, peak, profile = isolated(partial(probe, model, dict(feeds), threads, device), None)
    events = json.loads(profile.read_text(errors="replace"), strict=False)
    if device != "cpu":
        # The profile times only the launch of a GPU's kernels, and its memory is not the process's.
        gpu_nodes, cpu_nodes = placement(events)
        return Footprint(load_ms=load_ms, operator_ms={}, gpu_nodes=gpu_nodes, cpu_nodes=cpu_nodes)
    return Footprint(load_ms=load_ms, peak_memory_bytes=peak, operator_ms=operator_ms(events))
