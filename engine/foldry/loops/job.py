"""The job on TensorIR: each function is rewritten, checked and timed by itself."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from foldry.formats import tvmscript
from foldry.formats.tvmscript.files import read_module
from foldry.job import UNCHECKED, Job, OnProgress, Samples
from foldry.loops import rules, samples, timing
from foldry.loops.check import JUDGE, Checker, UncheckableError, difference, summary_of
from foldry.loops.ir import Function, Module
from foldry.loops.summary import savings, summarize
from foldry.result import FileResult, Result
from foldry.sites import Log, Site, count_applied, count_refused
from foldry_schemas.options import Options
from foldry_schemas.plan import Place, Plan
from foldry_schemas.report import Check, Report

_CHANGING = {rule.name for rule in rules.RULES if rule.changes_results}


class LoopJob(Job):
    def __init__(
        self,
        options: Options,
        scratch: Path,
        progress: OnProgress | None,
        *,
        times_unchanged: bool = True,
    ) -> None:
        super().__init__(options, scratch, progress)
        self._require_sensible("tvmscript", ("shape", "rtol", "atol", "plan"))
        self._rules = {r.name for r in rules.RULES if self._wants(r.name, default=r.default)}
        self._blocked = {Site(each.rule, each.at) for each in (options.plan or Plan()).left_out}
        self._times_unchanged = times_unchanged
        self._log = Log()
        self._checkers: list[Checker] = []
        self._timed: dict[str, timing.Timed] = {}
        self._notes: list[str] = []
        self._times = not options.no_benchmark and timing.has_tvm()

    def run(self, given: str | os.PathLike[str], inputs: Samples) -> Result:
        self._say("read", "Reading the functions")
        module = read_module(Path(given))
        samples.require_fitting(self._options.shape, module.functions)
        feeds = samples.read_feeds(inputs, module.functions)
        result, report = self.improve(module, feeds)
        return FileResult(tvmscript.write(result).encode(), report)

    def improve(
        self, module: Module, feeds: Sequence[Sequence[samples.Feeds]]
    ) -> tuple[Module, Report]:
        """A function that is left as it is stays the same object."""
        result = replace(module, functions=tuple(map(self._optimize, module.functions, feeds)))
        if not (self._times or self._options.no_benchmark):
            self._notes.append(timing.INSTALL)
        before, after = summarize(module), summarize(result)
        report = self._report(
            before=before,
            after=after,
            saved=savings(before, after),
            rewrites=[
                each.model_copy(update={"changes_results": each.rule in _CHANGING})
                for each in count_applied(self._log)
            ],
            rolled_back=count_refused(self._log.faults),
            near_misses=count_refused(self._log.near_misses),
            check=UNCHECKED if self._options.no_verify else self._check(),
            timing=timing.timing_of(self._timed, self._options) if self._timed else None,
            plan=Plan(left_out=[Place(rule=s.rule, at=s.at) for s in sorted(self._blocked)]),
            notes=self._notes,
        )
        return result, report

    def _optimize(self, original: Function, feeds: Sequence[samples.Feeds]) -> Function:
        while True:
            self._say("rewrite", f"Rewriting {original.name}")
            function, log = rules.apply_rules(original, self._rules, self._blocked)
            checker = None
            if log.applied and not self._options.no_verify:
                self._say("check", f"Checking {original.name}")
                try:
                    checker = self._checker(original, log.applied, feeds)
                except UncheckableError as error:
                    advice = "Give --inputs that it runs on, or --no-verify."
                    self._leave_out(log.applied, f"It cannot be checked. {error} {advice}")
                    continue
                if complaint := checker.mismatch(function):
                    self._leave_out(*self._first_wrong(original, log.applied, feeds, complaint))
                    continue
            times = self._times and (log.applied or self._times_unchanged)
            if times and not self._holds_when_compiled(original, function, log, feeds):
                continue
            self._checkers += [checker] if checker else []
            self._log.applied += log.applied
            self._log.near_misses |= log.near_misses
            self._log.faults |= log.faults
            return function if log.applied else original

    def _checker(
        self, original: Function, applied: Sequence[Site], feeds: Sequence[samples.Feeds]
    ) -> Checker:
        return Checker(rules.per_step_reference(original, applied), feeds, self._options)

    def _first_wrong(
        self, original: Function, applied: list[Site], feeds: Sequence[samples.Feeds], last: str
    ) -> tuple[list[Site], str]:
        for count in range(1, len(applied)):
            held_back = {*self._blocked, *applied[count:]}
            function, log = rules.apply_rules(original, self._rules, held_back)
            if complaint := self._checker(original, log.applied, feeds).mismatch(function):
                return [applied[count - 1]], complaint
        return applied[-1:], last

    def _holds_when_compiled(
        self, original: Function, function: Function, log: Log, feeds: Sequence[samples.Feeds]
    ) -> bool:
        """Time both. If the result differs or is slower, leave out its last rule and say no."""
        name, options = original.name, self._options
        self._say("measure", f"Compiling and timing {name}")
        try:
            arguments = timing.safe_arguments((original, function), feeds, options)
            timed = timing.time_both(original, function, arguments, options)
        except timing.UntimedError as error:
            self._notes.append(f"{name!r} is not timed. {error}")
            return True
        used = {site.rule for site in log.applied}
        if used and not used & _CHANGING and options.plan is None:
            last = [site for site in log.applied if site.rule == log.applied[-1].rule]
            wrong = difference(original, timed.results[1], timed.results[0], options).complaint
            if wrong and not options.no_verify:
                self._leave_out(last, f"Compiled by TVM, {wrong}")
                return False
            if timed.race.speedup.verdict == "slower":
                ratio = f"{timed.race.speedup.ratio:.2f}×"
                self._notes.append(
                    f"With {last[0].rule}, {name!r} measured {ratio}, so that is left out."
                )
                self._blocked.update(last)
                return False
        self._timed[name] = timed
        return True

    def _leave_out(self, sites: Collection[Site], reason: str) -> None:
        self._blocked.update(sites)
        self._log.faults |= dict.fromkeys(sites, reason)

    def _check(self) -> Check:
        if not self._checkers:
            return summary_of([], "No function was changed.")
        if any(site.rule in _CHANGING for site in self._log.applied):
            return summary_of(
                self._checkers,
                f"The results differ from the original's, as {rules.PER_STEP} intends. They match "
                "a reference that applies the epilogue at every step.",
            )
        sentence = f"Each changed function matches its original in {JUDGE}."
        return summary_of(self._checkers, sentence)
