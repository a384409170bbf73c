"""The step that `--max-error` adds to a job: search, confirm, and say what was found."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import onnx_ir as ir

from foldry.graph_result import summarize
from foldry.precision.search import Candidate, Search
from foldry.runtime import Feeds
from foldry.sites import Log, count_applied
from foldry.timing import measure, speedup_of
from foldry_schemas.errors import FoldryError
from foldry_schemas.options import Options
from foldry_schemas.precision import LayerPrecision, Point, Precision
from foldry_schemas.report import Report

_ENOUGH_TO_JUDGE = 4
_ENOUGH_ROWS = 100
_MOST_CONFIRMATIONS = 3
_NOISE_OF_POINTS = 1.03
_TOO_HARMFUL = "it adds too much error for the time that it saves"
_PLANNED = "the plan leaves it as it is"


class Exact(NamedTuple):
    model: ir.Model
    report: Report


def require_usable(options: Options, samples: Sequence[Feeds]) -> None:
    if not samples:
        raise FoldryError(
            "invalid-options",
            "--max-error needs --inputs: what lower precision costs depends on real values, which "
            "generated ones say nothing about. Give eight samples or more, as they really come.",
        )
    if options.no_verify:
        raise FoldryError("invalid-options", "--max-error is a check; leave out --no-verify.")
    if options.plan is None and (options.no_benchmark or not options.search_seconds):
        raise FoldryError(
            "invalid-options",
            "--max-error keeps only what measures faster, so it needs timing and --search-seconds, "
            "or a --plan.",
        )


class Budgeting:
    def __init__(
        self,
        original: ir.Model,
        samples: Sequence[Feeds],
        options: Options,
        scratch: Path,
        say: Callable[[str], None],
    ) -> None:
        self._original, self._feeds = original, samples[0]
        self._options, self._scratch, self._say = options, scratch, say
        self._search = Search(original, samples, options, scratch, say)

    def improve(self, exact: Exact, others: Iterable[Exact]) -> tuple[ir.Model, Report]:
        """`others` are further exact results to start from."""
        search, plan = self._search, self._options.plan
        if plan is not None:
            return self._replay(exact, plan.lowered)
        bases, timing = {}, exact.report.timing
        for base in (exact, *others):
            lowering = search.lowering_of(base.model, frozenset(base.report.plan.untied))
            bases[lowering] = base.report
            search.explore(lowering, timing.after.median_ms if timing else 0)
        tried: list[Candidate] = []
        while len(tried) < _MOST_CONFIRMATIONS and (candidate := self._best(but=tried)):
            tried.append(candidate)
            model, log = candidate.build()
            if not search.confirm(candidate, model):
                if len(tried) < _MOST_CONFIRMATIONS:
                    search.retreat(candidate)
            elif self._beats(exact.model, model):
                return model, self._lowered(exact, bases[candidate.lowering], candidate, model, log)
        # The last base has the fewest layers that rewrites made up.
        nothing = Candidate(next(reversed(bases)), {}, self._point_of(exact))
        exact.report.notes.append("No lower precision was both faster and within the budget.")
        exact.report.notes += self._doubts(nothing.point) if search.candidates else []
        return exact.model, self._described(exact, exact.report, nothing)

    def _replay(self, exact: Exact, variants: dict[str, str]) -> tuple[ir.Model, Report]:
        if not variants:
            return exact
        lowering = self._search.lowering_of(exact.model, frozenset(exact.report.plan.untied))
        if any(variant not in lowering.noises.get(at, ()) for at, variant in variants.items()):
            raise FoldryError("cannot-comply", "The plan is for another model or other options.")
        candidate = self._search.attempt(lowering, variants)
        model, log = candidate.build()
        candidate.point.within_budget = True  # The plan's own job left room for other inputs.
        if not self._search.confirm(candidate, model):
            point = candidate.point
            measured = point.model_dump(include={"error", "agreement", "cosine"}, exclude_none=True)
            figures = ", ".join(f"{name} {value:.3g}" for name, value in measured.items())
            raise FoldryError(
                "cannot-comply",
                f"The plan misses the budget on these samples ({figures or 'the outputs differ'}). "
                "Allow more, or leave out --plan.",
            )
        return model, self._lowered(exact, exact.report, candidate, model, log)

    def _best(self, but: Sequence[Candidate]) -> Candidate | None:
        """The fastest. Where timing cannot tell, the later found, which lowers more."""
        untried = (each for each in reversed(self._search.candidates) if each not in but)
        passed = [each for each in untried if each.point.within_budget]
        fastest = max((each.point.speedup for each in passed), default=0) / _NOISE_OF_POINTS
        return next((each for each in passed if each.point.speedup >= fastest), None)

    def _beats(self, exact: ir.Model, model: ir.Model) -> bool:
        self._say("Timing it against the exact result")
        gain = speedup_of(exact, model, self._feeds, self._options, self._scratch)
        return gain is not None and gain.verdict == "faster"

    def _lowered(
        self, exact: Exact, base: Report, chosen: Candidate, model: ir.Model, log: Log
    ) -> Report:
        options, point, timing = self._options, chosen.point, None
        if not options.no_benchmark:
            self._say("Timing the original and the result")
            timing = measure(self._original, model, self._feeds, options, self._scratch)
            point.speedup = timing.speedup.ratio
        rewrites = [
            each.model_copy(update={"changes_results": True}) for each in count_applied(log)
        ]
        summary = (
            f"Layers in lower precision: {point.layers}. The error is {point.error:.2g} on the "
            f"samples, of {options.max_error:g} allowed. Before that step: {base.check.summary}"
        )
        check = {"verdict": "within-budget", "summary": summary, "max_error": point.error}
        changes = {
            "after": summarize(model, base.after.format),
            "rewrites": [*base.rewrites, *rewrites],
            "check": base.check.model_copy(update=check),
            "timing": timing,
            "plan": base.plan.model_copy(update={"lowered": chosen.variants}),
            "notes": [*base.notes, *self._doubts(point)],
        }
        return self._described(exact, base.model_copy(update=changes), chosen)

    def _described(self, exact: Exact, report: Report, chosen: Candidate) -> Report:
        chosen.point.chosen = True
        first = self._point_of(exact) if chosen.variants else chosen.point
        report.precision = Precision(
            calibration_samples=len(self._search.calibration),
            judging_samples=self._search.unseen,
            points=[first, *(each.point for each in self._search.candidates)],
            layers=_layers(chosen, _PLANNED if self._options.plan else _TOO_HARMFUL),
        )
        return report

    def _point_of(self, exact: Exact) -> Point:
        timing, error = exact.report.timing, exact.report.check.max_error
        speedup = timing.speedup.ratio if timing else 1
        return Point(
            layers=0, speedup=speedup, error=error, expected_error=error, within_budget=True
        )

    def _doubts(self, point: Point) -> list[str]:
        search, doubts = self._search, []
        if search.unseen < _ENOUGH_TO_JUDGE and self._options.plan is None:
            doubts.append(
                f"There are too few samples to tell how the budget holds on other inputs: "
                f"{len(search.calibration)} to calibrate and {search.unseen} to judge. Foldry left "
                f"more room instead. Give {2 * _ENOUGH_TO_JUDGE} or more --inputs that differ."
            )
        if point.agreement is not None and search.rows_of_logits < _ENOUGH_ROWS:
            doubts.append(
                f"Top-1 agreement rests on {search.rows_of_logits} rows of logits: too few to tell "
                "it to a few percent."
            )
        return doubts


def _layers(chosen: Candidate, otherwise: str) -> list[LayerPrecision]:
    lowering = chosen.lowering
    listed = {
        at: LayerPrecision(at=at, operator=operator, reason=reason)
        for at, (operator, reason) in lowering.left.items()
    }
    for at, layer in lowering.layers.items():
        if at not in listed:
            variant = chosen.variants.get(at)
            reason = None if variant else otherwise
            listed[at] = LayerPrecision(
                at=at, operator=layer.operator, variant=variant, reason=reason
            )
    names = (str(node.outputs[0].name) for node in lowering.model.graph)
    return [listed[at] for at in names if at in listed]
