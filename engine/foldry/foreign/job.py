"""The job on a file of another graph format, whose result is in that format again."""

import os
from collections.abc import Container, Mapping, Sequence
from itertools import count
from pathlib import Path

import onnx_ir as ir

from foldry.foreign.judging import Verdict, judge_written, named_like
from foldry.foreign.program import Program, UnwritableError
from foldry.foreign.reports import combined, summarize
from foldry.formats.samples import samples_by_function
from foldry.graph_job import GraphJob, Improved
from foldry.job import UNCHECKED, Job, OnProgress, Samples
from foldry.result import FileResult, Result
from foldry.runtime import Feeds
from foldry.sites import Log, Site, count_applied, count_refused
from foldry_schemas.errors import FoldryError
from foldry_schemas.formats import FILE_TYPES
from foldry_schemas.options import Options
from foldry_schemas.report import Check, Timing

Signature = tuple[Sequence[ir.Value], Container[str]]
"""A function's inputs, and the names of those that a sample may leave out."""

_OPTIONS = ("shape", "rtol", "atol", "mode", "decompose")
_PAY_IN_ONNX_RUNTIME_ONLY = (
    "conv", "padding", "attention.kernel", "attention.guard-on-demand", "product.row-blocks",
    "fuse.residual-as-sum",
)  # fmt: skip
_MUST_SHORTEN = ("fold", "fuse")
"""Families that also tidy up after a reader, which alone is no reason to touch a function."""


class ForeignJob(Job):
    def __init__(
        self, kind: type[Program], options: Options, scratch: Path, progress: OnProgress | None
    ) -> None:
        super().__init__(options, scratch, progress)
        self._kind = kind
        self._improved: dict[str, Improved] = {}
        self._checks: list[Check] = []
        self._verdicts: list[Verdict] = []
        self._log = Log()
        self._notes: list[str] = []
        self._drafts = count()

    def run(self, given: str | os.PathLike[str], inputs: Samples) -> Result:
        self._say("read", "Reading the file")
        program = self._kind.read(Path(given), self._options)
        self._require_sensible(program.format, _OPTIONS)
        self._notes += program.notes
        self._log.near_misses |= program.near_misses
        samples = self._samples(program, inputs)
        for name in program.functions:
            self._improve(program, name, samples[name])
        content, written = self._settle(program)
        for name, improved in self._improved.items():
            self._log.applied += improved.log.applied
            self._log.drawings = improved.log.drawings | self._log.drawings
            if not (improved.log.applied or improved.is_altered):
                self._notes.append(f"No rule applied to {name!r}, but writing merged operators.")
        check = UNCHECKED if self._options.no_verify else combined(self._checks, self._verdicts)
        timing = None if self._options.no_benchmark else self._time(program, written, samples)
        report = self._report(
            before=summarize(program),
            after=summarize(written),
            rewrites=count_applied(self._log),
            rolled_back=count_refused(self._log.faults),
            near_misses=count_refused(self._log.near_misses),
            check=check,
            timing=timing,
            notes=list(dict.fromkeys(self._notes)),
        )
        return FileResult(content, report)

    def _samples(self, program: Program, inputs: Samples) -> Mapping[str, Sequence[Feeds]]:
        signatures = [(model.graph.inputs, ()) for model in program.functions.values()]
        return dict(zip(program.functions, self._samples_for(signatures, inputs), strict=True))

    def _samples_for(
        self, signatures: Sequence[Signature], inputs: Samples
    ) -> Sequence[Sequence[Feeds]]:
        known = {value.name for values, _ in signatures for value in values}
        for name in self._options.shape:
            if name not in known:
                message = f"There is no input {name!r}. Correct --shape."
                raise FoldryError("invalid-options", message)
        return samples_by_function(inputs, signatures)

    def _options_for(self, model: ir.Model) -> Options:
        options, names = self._options, {value.name for value in model.graph.inputs}
        return options.model_copy(
            update={
                "to": None,
                "no_benchmark": True,
                "skip": [*options.skip, *_PAY_IN_ONNX_RUNTIME_ONLY],
                "shape": {name: dims for name, dims in options.shape.items() if name in names},
            }
        )

    def _improve(self, program: Program, name: str, samples: Sequence[Feeds]) -> None:
        model = program.functions[name]
        job = GraphJob(self._options_for(model), self._scratch, self._progress)
        try:
            improved = job.improve(model.clone(), samples, program.objection)
        except FoldryError as error:
            if error.code != "cannot-comply" or len(program.functions) == 1:
                raise
            self._notes.append(f"{name!r} is left as it is. {error}")
            return
        self._log.near_misses |= improved.log.near_misses
        self._log.faults |= improved.log.faults
        if improved.log.applied or improved.is_altered or program.shortens_in_writing:
            self._improved[name] = improved

    def _settle(self, program: Program) -> tuple[bytes, Program]:
        """Write the file, until every function that it changes is both better and right."""
        while True:
            self._say("write", "Writing the result")
            content = self._write(program)
            written = self._read_back(program, content)
            idle = [name for name in self._improved if self._gains_nothing(program, written, name)]
            for name in idle:
                del self._improved[name]
            if not idle and (self._options.no_verify or self._all_pass(program, written)):
                return content, written

    def _write(self, program: Program) -> bytes:
        try:
            return program.write({name: each.model for name, each in self._improved.items()})
        except UnwritableError:
            for name, improved in list(self._improved.items()):
                try:
                    program.write({name: improved.model})
                except UnwritableError as error:
                    self._roll_back(name, f"The result cannot be written: {error}.")
        return program.write({name: each.model for name, each in self._improved.items()})

    def _read_back(self, program: Program, content: bytes) -> Program:
        suffix = FILE_TYPES[self._options.to or program.format].suffix
        path = self._scratch / f"result{next(self._drafts)}{suffix}"
        path.write_bytes(content)
        return self._kind.read(path, self._options.model_copy(update={"mode": None}))

    def _gains_nothing(self, program: Program, written: Program, name: str) -> bool:
        improved = self._improved[name]
        families = {site.rule.partition(".")[0] for site in improved.log.applied}
        return (
            not improved.is_altered
            and families <= {*_MUST_SHORTEN}
            and written.operators(name).total() >= program.operators(name).total()
        )

    def _all_pass(self, program: Program, written: Program) -> bool:
        self._checks, self._verdicts, before = [], [], len(self._improved)
        for name, improved in list(self._improved.items()):
            self._say("check", f"Checking {name} as it was written")
            assert improved.checker is not None
            self._checks.append(improved.checker.report())
            original = None if improved.is_altered else program
            self._verdicts.append(
                verdict := judge_written(original, written, name, improved.checker)
            )
            self._notes += improved.notes
            if verdict.complaint:
                self._roll_back(name, verdict.complaint)
        return len(self._improved) == before

    def _roll_back(self, name: str, reason: str) -> None:
        improved = self._improved.pop(name)
        if improved.is_altered:
            raise FoldryError("cannot-comply", f"--mode cannot be applied to {name!r}. {reason}")
        sites = {Site(site.rule, name) for site in improved.log.applied}
        self._log.faults |= dict.fromkeys(sorted(sites), reason)
        self._notes += [] if sites else [f"{name!r} is left as it is. {reason}"]

    def _time(
        self, program: Program, written: Program, samples: Mapping[str, Sequence[Feeds]]
    ) -> Timing | None:
        """Time the largest changed function, as the reader translates it from each file."""
        from foldry.checking import timing_feeds
        from foldry.timing import measure

        names = self._improved or program.functions
        name = max(names, key=lambda name: len(program.functions[name].graph), default=None)
        if name is None:
            return None
        self._say("measure", f"Timing {name}")
        before = (
            program.functions[name] if name not in self._improved else self._improved[name].start
        )
        after, options = named_like(written.functions[name], before), self._options_for(before)
        feeds, note = timing_feeds(before, samples[name], options, self._scratch)
        self._notes += [note] if note else []
        if feeds is None:
            return None
        self._notes.append(f"The timings are of {name!r} translated to ONNX, before and after.")
        return measure(before, after, feeds, options, self._scratch)
