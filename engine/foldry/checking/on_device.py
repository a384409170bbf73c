"""The second half of a check for a GPU: the same cases, in the kernels of that device."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path

import onnx_ir as ir

from foldry import runtime
from foldry.checking.compare import Difference
from foldry.checking.reference import Bench
from foldry.checking.staging import Stage
from foldry.checking.tolerance import SPREAD_OF_ROUNDING
from foldry_schemas.errors import FoldryError
from foldry_schemas.options import Device


def require_work_for(device: Device, model: ir.Model, scratch: Path) -> None:
    """Refuse a model that the runtime would quietly run on the CPU instead."""
    with closing(Stage(model, scratch)) as stage, stage.file(model) as path:
        try:
            session = runtime.open_session(path, optimized=True, device=device)
        except runtime.ERRORS:
            return  # The check and the timing each say what that means for them.
    if not runtime.has_work_on_device(session):
        raise FoldryError(
            "cannot-comply",
            f"ONNX Runtime puts none of this model's nodes on {device}, so all of it would run on "
            "the CPU. Use --device cpu.",
        )


class DeviceCheck:
    """Excuses a candidate only where the device takes the original about as far from the truth."""

    def __init__(self, bench: Bench, differences: Callable[..., Iterator[Difference]]) -> None:
        self._bench, self._differences = bench, differences
        self._device = bench.options.device

    def judged(self, path: Path, observed: dict[str, str]) -> Iterator[Difference]:
        """One difference for each case that is not excused."""
        for position, found in enumerate(self._run(path, observed)):
            if not (found.complaint and _excuses(self._original[position], found)):
                yield found

    def summary(self, matched: int, cases: int) -> str:
        if matched == cases:
            return f"It matches on {self._device} too."
        summary = f"On {self._device} it matches end to end on {matched} of {cases} samples."
        if fault := next((own.complaint for own in self._original if own.complaint), None):
            summary += f" The original goes wrong there as well: {fault}."
        return summary

    @cached_property
    def _original(self) -> list[Difference]:
        with self._bench.stage.file(self._bench.original) as path:
            return list(self._run(path, self._bench.observed))

    def _run(self, path: Path, observed: dict[str, str]) -> Iterator[Difference]:
        return self._differences(path, observed, optimized=True, device=self._device)


def _excuses(own: Difference, found: Difference) -> bool:
    if not own.complaint or (own.ran and not found.ran):
        return False
    return math.isinf(own.excess) or found.excess <= SPREAD_OF_ROUNDING * own.excess
