"""The job on a module of Relax and TensorIR: one file and one report from the job of each."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from foldry.foreign.job import ForeignJob, Signature
from foldry.foreign.program import Program
from foldry.foreign.relax.kernels import Kernels
from foldry.foreign.relax.program import RelaxProgram
from foldry.job import OnProgress, Samples
from foldry.loops import samples as loop_samples
from foldry.loops.traversal import written
from foldry.result import FileResult, Result
from foldry.runtime import Feeds
from foldry_schemas.options import Options


class RelaxJob(ForeignJob):
    def __init__(self, options: Options, scratch: Path, progress: OnProgress | None) -> None:
        super().__init__(RelaxProgram, options, scratch, progress)

    def run(self, given: str | os.PathLike[str], inputs: Samples) -> Result:
        result = super().run(given, inputs)
        text, report = result.to_text(), result.report
        if self._kernels.functions:
            job = self._options, self._scratch, self._progress
            text = self._kernels.improve(text, report, self._kernel_feeds, *job)
            report.seconds = self._seconds
        report.notes += self._kernels.notes
        is_same = not report.rewrites and not self._is_switched
        return FileResult(Path(given).read_bytes() if is_same else text.encode(), report)

    def _samples(self, program: Program, inputs: Samples) -> Mapping[str, Sequence[Feeds]]:
        """A sample is for a whole function. It serves each part that reads only parameters."""
        assert isinstance(program, RelaxProgram)
        self._kernels, self._is_switched = Kernels(program.source), program.is_switched
        kernels = self._kernels.functions
        signatures: list[Signature] = [
            *((values, ()) for values in program.parameters.values()),
            *((loop_samples.signature(f), {b.name for b in written(f)}) for f in kernels),
        ]
        found = self._samples_for(signatures, inputs)
        self._kernel_feeds = found[len(program.parameters) :]
        by_function = dict(zip(program.parameters, found, strict=False))
        return {
            name: [
                {text: feeds[text] for text in part.stretch.inputs}
                for feeds in by_function[part.function.name]
                if part.stretch.inputs.keys() <= feeds.keys()
            ]
            for name, part in program.parts.items()
        }

    def _read_back(self, program: Program, content: bytes) -> Program:
        assert isinstance(program, RelaxProgram)
        return program.written
