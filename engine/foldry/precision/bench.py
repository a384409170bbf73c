"""Runs the many variants of one model."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx_ir as ir

from foldry import runtime
from foldry.checking.draws import Draws
from foldry.checking.staging import Stage
from foldry.precision.closeness import Outputs
from foldry.runtime import Feeds, Session
from foldry_schemas.options import Options


class Bench:
    def __init__(self, original: ir.Model, options: Options, scratch: Path) -> None:
        self.draws = Draws(original)
        self._stage, self._options = Stage(original, scratch), options

    def open(
        self, model: ir.Model, *, timed: bool = False, on_cpu: bool = False, optimized: bool = True
    ) -> Session:
        """Only timing is held to the job's number of threads."""
        threads = runtime.threads_for(self._options.threads if timed else None)
        device = "cpu" if on_cpu else self._options.device
        with self._stage.file(self.draws.fix(model)) as path:
            return runtime.open_session(path, optimized=optimized, threads=threads, device=device)


def results(session: Session, samples: Iterable[Feeds]) -> Iterator[Outputs]:
    """Fresh sessions draw the same random numbers, if they get the same samples in order."""
    return (runtime.bind(session, feeds)() for feeds in samples)
