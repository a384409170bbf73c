"""Time per operator type, and where each node ran, from the runtime's profile."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from foldry.runtime import CPU_PROVIDER

_COPIES = ("MemcpyFromHost", "MemcpyToHost")


def operator_ms(events: Iterable[Mapping[str, Any]]) -> dict[str, float]:
    """Milliseconds in the last run, the costliest first. A Loop or If counts without its body."""
    events = list(events)
    start = max((event["ts"] for event in events if event["name"] == "model_run"), default=0)
    total: Counter[str] = Counter()
    finished: list[Mapping[str, Any]] = []
    # An event is recorded when it ends, so the kernels of a body come just before their owner.
    for event in events:
        if event["cat"] != "Node" or "op_name" not in event["args"] or event["ts"] < start:
            continue
        own = event["dur"]
        while finished and finished[-1]["ts"] >= event["ts"] and _has_body(event):
            own -= finished.pop()["dur"]
        finished.append(event)
        total[event["args"]["op_name"]] += max(0, own)
    return {name: microseconds / 1000 for name, microseconds in total.most_common()}


def placement(events: Iterable[Mapping[str, Any]]) -> tuple[int, dict[str, list[str]]]:
    """How many nodes ran on the GPU; and the names of those that ran on the CPU, by operator."""
    nodes = dict.fromkeys(
        (event["args"]["provider"], event["args"]["op_name"], event["name"])
        for event in events
        if event["cat"] == "Node" and "provider" in event["args"]
    )
    on_gpu, on_cpu = 0, dict[str, list[str]]()
    for provider, operator, name in nodes:
        if provider == CPU_PROVIDER:
            on_cpu.setdefault(operator, []).append(name.removesuffix("_kernel_time"))
        else:
            on_gpu += operator not in _COPIES
    return on_gpu, on_cpu


def _has_body(event: Mapping[str, Any]) -> bool:
    return event["args"]["op_name"] in ("If", "Loop", "Scan", "BeamSearch", "GreedySearch")
