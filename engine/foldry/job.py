"""One job from end to end: read, rewrite, check, measure."""

import os
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir

from foldry import formats, rules
from foldry.formats.samples import Sample
from foldry.preparing import prepare, require_allowed
from foldry.result import Result, summarize
from foldry.rewriting.driver import Restrictions, rewrite
from foldry.rewriting.log import Log, Site, count_applied, count_refused
from foldry.rewriting.rule import Phase, Rule
from foldry.rollback import without_wrong_rewrites
from foldry.shapes import untied_dimensions
from foldry_schemas.options import Options
from foldry_schemas.progress import Progress, Stage
from foldry_schemas.report import Check, Report, Timing

_UNCHECKED = Check(verdict="not-verified", summary="Not checked, because of --no-verify.")


def optimize(
    model: str | os.PathLike[str] | onnx.ModelProto,
    *,
    inputs: Sample | Sequence[Sample] = (),
    progress: Callable[[Progress], None] | None = None,
    **options: Any,
) -> Result:
    """Rewrite a model, check it against the original, and time both.

    `inputs` are samples: `.npz` files or mappings from input name to array. `options` are the
    fields of `foldry_schemas.options.Options`. A job that cannot be done raises `FoldryError`.
    """
    with tempfile.TemporaryDirectory(prefix="foldry-") as scratch:
        return _Job(Options.parse(options), Path(scratch), progress).run(model, inputs)


class _Job:
    def __init__(
        self, options: Options, scratch: Path, progress: Callable[[Progress], None] | None
    ) -> None:
        self._options, self._scratch, self._progress = options, scratch, progress
        self._started = time.monotonic()
        self._rules = rules.select(options)
        self._mismatch: Callable[[ir.Model], str | None] | None = None
        self._rolled_back: dict[Site, str] = {}

    def run(
        self, given: str | os.PathLike[str] | onnx.ModelProto, inputs: Sample | Sequence[Sample]
    ) -> Result:
        options = self._options
        self._say("read", "Reading the model")
        source = formats.read(given)
        before = summarize(source.model, source.format)
        self._samples = formats.read_samples(inputs, source.model)
        prepared = prepare(source.model, self._samples, options)
        self._start, self._notes = prepared.model, [*source.notes, *prepared.notes]
        self._restrictions = Restrictions(untied=untied_dimensions(self._start, self._samples))

        checker = None
        if not options.no_verify:
            from foldry.checking import Checker

            self._say("check", "Running the original")
            checker = Checker(prepared.reference, self._samples, options, self._scratch)
            self._mismatch = checker.mismatch
            self._restrictions = replace(self._restrictions, frozen=checker.frozen)
        model, log = self._rewritten(self._rules)
        require_allowed(model, log, options)
        timing = None
        if not options.no_benchmark:
            model, log, timing = self._no_slower(model, log)

        format = options.to or source.format
        report = Report(
            foldry_version=version("foldry"),
            options=options,
            before=before,
            after=summarize(model, format),
            rewrites=count_applied(log.applied),
            rolled_back=count_refused(self._rolled_back | log.faults),
            near_misses=count_refused(log.near_misses),
            check=checker.report() if checker else _UNCHECKED,
            timing=timing,
            notes=[*self._notes, *(checker.notes if checker else ())],
            seconds=time.monotonic() - self._started,
        )
        return Result(model, report, source.external_data)

    def _rewritten(self, chosen: Sequence[Rule]) -> tuple[ir.Model, Log]:
        def attempt(restrictions: Restrictions) -> tuple[ir.Model, Log]:
            # Unless it is checked or timed, the original is not needed again.
            spent = self._options.no_verify and self._options.no_benchmark
            model = self._start if spent else self._start.clone()
            return rewrite(model, chosen, self._options, restrictions)

        self._say("rewrite", "Rewriting")
        if self._mismatch is None:
            return attempt(self._restrictions)
        model, log, self._rolled_back = without_wrong_rewrites(
            attempt, self._mismatch, self._restrictions, lambda text: self._say("check", text)
        )
        return model, log

    def _no_slower(self, model: ir.Model, log: Log) -> tuple[ir.Model, Log, Timing | None]:
        """Time the result, and give up rewrites for as long as it loses to the original."""
        from foldry.checking import timing_feeds
        from foldry.timing import measure

        options = self._options
        feeds, note = timing_feeds(self._start, self._samples, options, self._scratch)
        self._notes += [note] if note else []
        if feeds is None:
            return model, log, None
        retreats = [[rule for rule in self._rules if rule.phase == Phase.FOLD], []]
        while True:
            self._say("measure", "Timing the original and the result")
            timing = measure(self._start, model, feeds, options, self._scratch)
            if timing.speedup.verdict != "slower" or not log.applied:
                return model, log, timing
            if self._was_asked_for(log):
                self._notes.append("The result is slower, and is kept because it was asked for.")
                return model, log, timing
            fewer = retreats.pop(0)
            kept = "Only folding is kept" if fewer else "The model is returned as it was"
            self._notes.append(f"A rewritten model measured {timing.speedup.ratio:.2f}×. {kept}.")
            model, log = self._rewritten(fewer)

    def _was_asked_for(self, log: Log) -> bool:
        named = self._options.passes or ()
        asked = {rule.name for rule in self._rules if rule.asked_by or rule.name in named}
        return self._options.allow_ops is not None or any(s.rule in asked for s in log.applied)

    def _say(self, stage: Stage, message: str) -> None:
        if self._progress:
            self._progress(Progress(stage=stage, message=message))
