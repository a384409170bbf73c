"""The original and the result side by side, with all the runtime's optimizations on."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import onnx_ir as ir

from foldry import formats, runtime
from foldry.checking.draws import Draws
from foldry.runtime import Feeds
from foldry.timing.footprint import footprint
from foldry.timing.host import describe_host
from foldry.timing.race import Race, measurement, race
from foldry_schemas.options import Options
from foldry_schemas.report import Measurement, Speedup, Timing

_SECONDS = 3.0
_BEYOND_DOUBT = 1.25
"""A change that the placement of memory cannot explain."""


def measure(
    before: ir.Model, after: ir.Model, feeds: Feeds, options: Options, scratch: Path
) -> Timing:
    with _as_files(before, after, scratch) as paths:
        races = [_race(paths, feeds, options, after_first=False)]
        first = races[0].speedup
        if first.verdict != "no measurable change" and not (
            first.low > _BEYOND_DOUBT or first.high < 1 / _BEYOND_DOUBT
        ):
            races.append(_race(paths, feeds, options, after_first=True))
        pooled = Race([t for r in races for t in r.before], [t for r in races for t in r.after])
        old = _measurement(pooled.before, paths[0], feeds, options)
        new = _measurement(pooled.after, paths[1], feeds, options)
        device = options.device if old.gpu_nodes or new.gpu_nodes else "cpu"
        return Timing(
            host=describe_host(device, runtime.threads_for(options.threads)),
            input_shapes={n: list(v.shape) for n, v in feeds.items() if isinstance(v, np.ndarray)},
            rounds=len(pooled.before),
            before=old,
            after=new,
            speedup=_agreed(pooled, races),
        )


def speedup_of(
    before: ir.Model, after: ir.Model, feeds: Feeds, options: Options, scratch: Path
) -> Speedup | None:
    """Only how the two compare; None if one does not run."""
    with _as_files(before, after, scratch) as paths, suppress(*runtime.ERRORS):
        return _race(paths, feeds, options, after_first=False).speedup
    return None


@contextmanager
def _as_files(before: ir.Model, after: ir.Model, scratch: Path) -> Iterator[list[Path]]:
    draws = Draws(before)
    scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="time-", dir=scratch) as folder:
        paths = [Path(folder, name) for name in ("before.onnx", "after.onnx")]
        for model, path in zip((before, after), paths, strict=True):
            formats.write(draws.fix(model), path)
        yield paths


def _race(paths: list[Path], feeds: Feeds, options: Options, *, after_first: bool) -> Race:
    threads, device, calls = runtime.threads_for(options.threads), options.device, {}
    for path in reversed(paths) if after_first else paths:
        session = runtime.open_session(path, optimized=True, threads=threads, device=device)
        calls[path] = runtime.bind_for_timing(session, feeds, device)
    return race(calls[paths[0]], calls[paths[1]], _SECONDS)


def _agreed(pooled: Race, races: list[Race]) -> Speedup:
    """A verdict stands only if every pair of sessions reaches it."""
    speedups = [each.speedup for each in races]
    unanimous = len({speedup.verdict for speedup in speedups}) == 1
    return Speedup(
        ratio=pooled.speedup.ratio,
        low=min(speedup.low for speedup in speedups),
        high=max(speedup.high for speedup in speedups),
        verdict=speedups[0].verdict if unanimous else "no measurable change",
    )


def _measurement(seconds: list[float], path: Path, feeds: Feeds, options: Options) -> Measurement:
    found = footprint(path, feeds, runtime.threads_for(options.threads), options.device)
    return measurement(seconds, **found)
