"""The job on an ONNX model: read, rewrite, choose, check, measure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import onnx_ir as ir

from foldry import formats, rules
from foldry.graph_result import GraphResult, summarize
from foldry.job import UNCHECKED, Job, Model, OnProgress, Samples
from foldry.planning import plan_of, restrictions_of
from foldry.preparing import prepare, require_allowed
from foldry.result import Result
from foldry.rewriting.driver import Choose, Restrictions, rewrite
from foldry.rewriting.rule import Phase
from foldry.rewriting.target import Objection
from foldry.rollback import without_wrong_rewrites
from foldry.shapes import untied_dimensions
from foldry.sites import Log, Site, count_applied, count_refused
from foldry_schemas.errors import FoldryError
from foldry_schemas.options import Options
from foldry_schemas.plan import Plan
from foldry_schemas.report import Choice, ModelSummary, Report, Timing

if TYPE_CHECKING:
    from foldry.checking import Checker

Feeds = Mapping[str, Any]
_AMPLIFY_ROUNDING = ("conv.winograd-1d", "conv.winograd-2d")
"""Rules that pay in float32, but stand in the way of lower precision."""


@dataclass(frozen=True)
class Improved:
    start: ir.Model
    """The model with what the user asked to change."""
    model: ir.Model
    log: Log
    checker: "Checker | None"
    notes: list[str]
    is_altered: bool
    """Whether the options changed what the model computes."""


class GraphJob(Job):
    def __init__(self, options: Options, scratch: Path, progress: OnProgress | None) -> None:
        super().__init__(options, scratch, progress)
        self._require_sensible("onnx", Options.model_fields)
        self._rules = rules.select(options)
        self._restrictions = restrictions_of(options.plan or Plan())
        self._checker: Checker | None = None
        self._rolled_back: dict[Site, str] = {}
        self._choices: list[Choice] = []
        self._runs_on_gpu = options.device != "cpu" and not (
            options.no_verify and options.no_benchmark
        )
        if self._runs_on_gpu:
            from foldry.timing.host import working_gpu

            working_gpu(options.device)

    def run(self, given: Model, inputs: Samples) -> Result:
        self._say("read", "Reading the model")
        return self.run_on(formats.read(given), inputs)

    def run_on(self, source: formats.Source, inputs: Samples) -> Result:
        options = self._options
        before = summarize(source.model, source.format)
        declared = self._set_shapes(source.model) if options.set_shape else []
        samples = formats.read_samples(inputs, source.model)
        if options.max_error is not None:
            from foldry.precision.budgeting import require_usable

            require_usable(options, samples)
        self._notes = [*source.notes, *declared, *self._prepare(source.model, samples)]
        feeds = None if options.no_benchmark else self._timing_feeds(samples)
        if feeds is not None and options.plan is None and options.search_seconds:
            self._choose(samples or [feeds], before.weight_bytes)
        model, log = self._checked()
        require_allowed(model, log, options)
        timing = None
        if feeds is not None:
            model, log, timing = self._no_slower(model, log, feeds)
        if self._restrictions.decisions.keys() - log.decisions.keys() and options.plan:
            self._notes.append("Parts of the plan were made for another model or other options.")
        report = self._report_on(before, model, log, timing)
        if options.max_error is not None:
            model, report = self._within_budget(model, report, samples)
        is_split = options.external_data or (source.external_data and not options.single_file)
        return GraphResult(model, report, is_split)

    def _set_shapes(self, model: ir.Model) -> list[str]:
        """Before the samples are read, which have to fit them."""
        from foldry.checking.resizing import resize

        return resize(model, self._options.set_shape, self._scratch)

    def _report_on(
        self, before: ModelSummary, model: ir.Model, log: Log, timing: Timing | None
    ) -> Report:
        return self._report(
            before=before,
            after=summarize(model, self._options.to or before.format),
            rewrites=count_applied(log),
            rolled_back=count_refused(self._rolled_back | log.faults),
            near_misses=count_refused(log.near_misses),
            choices=self._choices,
            check=self._checker.report() if self._checker else UNCHECKED,
            timing=timing,
            plan=plan_of(self._restrictions, log),
            notes=[*self._notes, *(self._checker.notes if self._checker else ())],
        )

    def _within_budget(
        self, model: ir.Model, report: Report, samples: Sequence[Feeds]
    ) -> tuple[ir.Model, Report]:
        from foldry.precision.budgeting import Budgeting, Exact

        if self._checker is None or self._checker.has_stand_ins:
            raise FoldryError(
                "cannot-comply", "--max-error needs a model that ONNX Runtime can run as a whole."
            )
        others = []
        if self._options.plan is None and any(r.rule in _AMPLIFY_ROUNDING for r in report.rewrites):
            self._restrict(disabled={*self._restrictions.disabled, *_AMPLIFY_ROUNDING})
            self._choices = [c for c in self._choices if c.rule not in _AMPLIFY_ROUNDING]
            plain, log = self._checked()
            others.append(Exact(plain, self._report_on(report.before, plain, log, None)))
        say = partial(self._say, "measure")
        budgeting = Budgeting(self._start, samples, self._options, self._scratch, say)
        model, report = budgeting.improve(Exact(model, report), others)
        return model, report.model_copy(update={"seconds": self._seconds})

    def improve(self, model: ir.Model, samples: Sequence[Feeds], objection: Objection) -> Improved:
        """Rewrite and check, for a job that writes another format. `model` may be edited."""
        notes = self._prepare(model, samples)
        start = self._start.clone() if self._options.no_verify else self._start
        self._restrict(objection=objection)
        result, log = self._checked()
        log.faults |= self._rolled_back
        checker = self._checker
        all_notes = [*notes, *(checker.notes if checker else ())]
        return Improved(start, result, log, checker, all_notes, is_altered=bool(notes))

    def _prepare(self, model: ir.Model, samples: Sequence[Feeds]) -> list[str]:
        prepared = prepare(model, samples, self._options)
        self._start = prepared.model
        if self._runs_on_gpu:
            from foldry.checking.on_device import require_work_for

            require_work_for(self._options.device, self._start, self._scratch)
        self._restrict(untied=self._restrictions.untied | untied_dimensions(self._start, samples))
        if not self._options.no_verify:
            self._start_checking(prepared.reference, samples)
        return prepared.notes

    def _start_checking(self, reference: ir.Model, samples: Sequence[Feeds]) -> None:
        from foldry.checking import Checker

        self._say("check", "Running the original")
        self._checker = Checker(reference, samples, self._options, self._scratch)
        self._restrict(frozen={*self._restrictions.frozen, *self._checker.frozen})

    def _timing_feeds(self, samples: Sequence[Feeds]) -> Feeds | None:
        from foldry.checking import timing_feeds

        feeds, note = timing_feeds(self._start, samples, self._options, self._scratch)
        self._notes += [note] if note else []
        return feeds

    def _rewrite(
        self, restrictions: Restrictions, choose: Choose | None = None
    ) -> tuple[ir.Model, Log]:
        # Unless it is checked or timed, the original is not needed again.
        spent = self._options.no_verify and self._options.no_benchmark
        model = self._start if spent else self._start.clone()
        return rewrite(model, self._rules, self._options, restrictions, choose)

    def _choose(self, samples: Sequence[Feeds], weight_bytes: int) -> None:
        """Time the alternatives region by region, and confirm the winners on the whole model."""
        from foldry.choosing import Chooser
        from foldry.timing import speedup_of

        self._say("measure", "Timing alternatives")
        chooser = Chooser(samples, weight_bytes, self._options, self._scratch)
        chosen, log = self._rewrite(self._restrictions, chooser)
        self._choices = chooser.choices
        if chooser.untimed:
            self._notes.append(
                f"--search-seconds ran out. Regions left untimed: {chooser.untimed}."
            )
        if chooser.departed:
            self._say("measure", "Confirming the choices on the whole model")
            plain, _ = self._rewrite(self._restrictions)
            gain = speedup_of(plain, chosen, samples[0], self._options, self._scratch)
            if gain is None or gain.high < 1:
                self._notes.append("The choices did not pay in the whole model, and are left out.")
                self._choices = [
                    choice.model_copy(update={"chosen": None, "saved_ms": 0.0})
                    for choice in self._choices
                ]
                return
        self._restrict(decisions=log.decisions)

    def _checked(self) -> tuple[ir.Model, Log]:
        self._say("rewrite", "Rewriting")
        if self._checker is None:
            return self._rewrite(self._restrictions)
        has_choices = any(self._restrictions.decisions.values())
        halfway = partial(self._without_choices, self._restrictions) if has_choices else None
        model, log, self._restrictions = without_wrong_rewrites(
            self._rewrite,
            partial(self._checker.mismatch, halfway=halfway),
            self._restrictions,
            self._rolled_back,
            lambda message: self._say("check", message),
        )
        return model, log

    def _without_choices(self, restrictions: Restrictions) -> ir.Model:
        return self._rewrite(replace(restrictions, decisions={}))[0]

    def _no_slower(self, model: ir.Model, log: Log, feeds: Feeds) -> tuple[ir.Model, Log, Timing]:
        """Time the result, and give up its last phase for as long as it loses to the original."""
        from foldry.timing import measure

        while True:
            self._say("measure", "Timing the original and the result")
            timing = measure(self._start, model, feeds, self._options, self._scratch)
            if timing.speedup.verdict != "slower" or not log.applied:
                return model, log, timing
            if self._was_asked_for(log):
                self._notes.append("The result is slower, and is kept because it was asked for.")
                return model, log, timing
            applied = {site.rule for site in log.applied}
            last = max(rule.phase for rule in self._rules if rule.name in applied)
            given_up = {rule.name for rule in self._rules if rule.phase >= last}
            culprits = "folding" if last == Phase.FOLD else ", ".join(sorted(given_up & applied))
            ratio = f"{timing.speedup.ratio:.2f}×"
            self._notes.append(f"With {culprits} the model measured {ratio}, so that is left out.")
            self._restrict(disabled={*self._restrictions.disabled, *given_up})
            self._choices = [choice for choice in self._choices if choice.rule not in given_up]
            model, log = self._checked()

    def _was_asked_for(self, log: Log) -> bool:
        options = self._options
        asked = {r.name for r in self._rules if r.asked_by or r.name in (options.passes or ())}
        dictated = options.allow_ops is not None or options.plan is not None
        return dictated or any(site.rule in asked for site in log.applied)

    def _restrict(self, **changes: Any) -> None:
        self._restrictions = replace(self._restrictions, **changes)
