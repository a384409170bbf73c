"""Timing calls, and the rows that show it."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

_REPEATS = 30


class Row(NamedTuple):
    what: str
    measured: str
    target: str = ""


def seconds_of(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def median_seconds(call: Callable[[], object]) -> float:
    return statistics.median(seconds_of(call) for _ in range(_REPEATS))


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.{int(seconds < 0.01)}f} ms"
