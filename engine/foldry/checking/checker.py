"""Holds candidates to the results of the original."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import onnx_ir as ir

from foldry import runtime
from foldry.checking.compare import Difference, compare
from foldry.checking.on_device import DeviceCheck
from foldry.checking.reference import establish
from foldry.checking.regions import jittered, with_private_names
from foldry.checking.running import RejectedError
from foldry.checking.staging import Stage
from foldry.checking.tolerance import SPREAD_OF_ROUNDING
from foldry.checking.trial import difference_in_regions, differences, tolerances_for
from foldry.checking.validity import checker_complaint, interface_change
from foldry.runtime import Feeds
from foldry.weights import Array
from foldry_schemas.options import Options
from foldry_schemas.report import Check

Results = Sequence[Sequence[Array]]
"""Each output, for each sample."""
Halfway = Callable[[], ir.Model]
"""Makes a model that has only some of a candidate's rewrites."""

_ON_DEVICE = "On the GPU"
_RUNTIME_NOTE = "ONNX Runtime's own optimizations change what the original does:"


class Checker:
    """Runs the unoptimized reference once, and compares any number of candidates with it.

    The reference must not change while the checker is in use.
    """

    def __init__(
        self, reference: ir.Model, samples: Sequence[Feeds], options: Options, scratch: Path
    ) -> None:
        self.reference = reference
        self._stage = Stage(reference, scratch)
        self._bench, self._cases = establish(self.reference, samples, options, self._stage)
        self._runnable, self._observed = self._bench.original, self._bench.observed
        tolerances = tolerances_for(self._runnable, self._observed, self._cases, options)
        self._tolerances = tolerances
        self._differences = partial(
            differences, self._bench, cases=self._cases, tolerances=tolerances
        )
        on_gpu = options.device != "cpu"
        self._device_check = DeviceCheck(self._bench, self._differences) if on_gpu else None
        self._max_error, self._needed_regions, self._matched_on_device = 0.0, False, 0
        self._halfways: dict[Halfway, ir.Model | None] = {}
        """The last one, if it matched: a rollback asks for it at every step."""
        self.frozen = self._bench.harness.frozen
        """Outputs of the main-graph nodes that no check can see into; rewrites must spare them."""
        self.notes: list[str] = []
        if not samples:
            self.notes.append(
                "No samples were given, so the inputs were generated; --inputs adds your own."
            )

    def mismatch(self, candidate: ir.Model, halfway: Halfway | None = None) -> str | None:
        """Why the candidate is invalid or wrong, in a sentence; None if it passes."""
        if change := interface_change(self.reference, candidate):
            return change
        try:
            runnable, observed = self._bench.harness.apply(candidate)
        except RejectedError as error:
            return f"Around an operator that cannot run, {error}."
        max_error, needs_regions, matched = 0.0, False, Counter[str]()
        with self._stage.file(runnable) as path:
            if complaint := self._invalidity(candidate, path if runnable is candidate else None):
                return f"The graph is invalid: {complaint}"
            for setting, difference in self._judged(path, observed):
                if difference.complaint and not self._may_be_rounding(difference):
                    return f"{setting}, {difference.complaint}."
                needs_regions |= bool(difference.complaint)
                matched[setting] += not difference.complaint
                max_error = max(max_error, difference.error)
        if needs_regions:
            found = difference_in_regions(self._bench, runnable, self._cases)
            if found.complaint and not (halfway and self._matches_in_two_steps(runnable, halfway)):
                return f"Checked region by region, {found.complaint}."
        self._max_error, self._needed_regions = max_error, needs_regions
        self._matched_on_device = matched[_ON_DEVICE]
        return None

    @property
    def feeds(self) -> list[Feeds]:
        return [case.feeds for case in self._cases]

    @property
    def has_stand_ins(self) -> bool:
        """Whether ONNX Runtime lacks some of the reference's operators."""
        return bool(self._bench.harness.obstacles)

    @property
    def runs_whole(self) -> bool:
        """Whether the reference's results are its real ones, with no stand-in on the way."""
        return not self._bench.harness.is_stateful

    def difference(self, got: Results, expected: Results | None) -> Difference:
        """Compare another runtime's outputs on `feeds` with `expected`, or with the reference's."""
        labels = [*self._observed][: len(self.reference.graph.outputs)]
        found = []
        for number, case in enumerate(self._cases):
            wanted = expected[number] if expected else [case.expected[label] for label in labels]
            for label, *pair in zip(labels, got[number], wanted, strict=True):
                each = compare(pair[0], pair[1], self._tolerances[label])
                if each.complaint and not self._may_be_rounding(each):
                    return replace(each, complaint=f"{label} {each.complaint} on {case.title}")
                found.append(replace(each, complaint=None))
        return Difference.worst(found)

    def report(self) -> Check:
        """The evidence for the last candidate that passed."""
        given = sum(case.given for case in self._cases)
        generated = len(self._cases) - given
        samples = f"{given} given and {generated} generated samples"
        summary = f"Matches the original on {samples}, with the runtime's optimizations off and on."
        if obstacles := ", ".join(self._bench.harness.obstacles):
            summary = f"ONNX Runtime cannot run {obstacles}. The regions around match on {samples}."
        elif self._needed_regions:
            summary = f"Every rewritten region matches the original's on {samples}."
        if self._needed_regions:
            summary += (
                " End to end, this model amplifies rounding past the tolerance: the original "
                f"misses it {self._own_excess:.1f}-fold when its weights move by a last digit."
            )
        if self._device_check:
            summary += f" {self._device_check.summary(self._matched_on_device, len(self._cases))}"
        if self.frozen:
            summary += f" Nodes left as they were: {len(self._bench.harness.whole)}."
        return Check(
            verdict="verified-in-regions" if obstacles or self._needed_regions else "verified",
            summary=summary,
            judge=runtime.NAME,
            user_samples=given,
            generated_samples=generated,
            max_error=self._max_error,
        )

    def close(self) -> None:
        """Delete the staged weights now, and not when the checker is collected."""
        self._stage.close()

    def _judged(self, path: Path, observed: dict[str, str]) -> Iterator[tuple[str, Difference]]:
        """The differences in each setting, less the excused ones."""
        for difference in self._differences(path, observed, optimized=False):
            yield "With the runtime's optimizations off", difference
        for position, difference in enumerate(self._differences(path, observed, optimized=True)):
            if not (difference.complaint and self._is_excused(difference, position)):
                yield "With the runtime's optimizations on", difference
        if self._device_check:
            for difference in self._device_check.judged(path, observed):
                yield _ON_DEVICE, difference

    def _matches_in_two_steps(self, runnable: ir.Model, halfway: Halfway) -> bool:
        """A Loop around a whole layer is one region, which amplifies earlier rewrites' rounding."""
        if halfway not in self._halfways:
            between, _ = self._bench.harness.apply(halfway())
            misses = difference_in_regions(self._bench, between, self._cases).complaint
            self._halfways = {
                halfway: None if misses else with_private_names(between, self._runnable)
            }
        if (start := self._halfways[halfway]) is None:
            return False
        onward = replace(self._bench, original=start)
        return not difference_in_regions(onward, runnable, self._cases).complaint

    def _invalidity(self, candidate: ir.Model, staged: Path | None) -> str | None:
        """What ONNX's checker holds against the candidate but not against the reference."""
        if staged is None:
            with self._stage.file(candidate) as path:
                return self._invalidity(candidate, path)
        if checker_complaint(staged, full=True) is None or self._strictness is None:
            return None
        return checker_complaint(staged, full=self._strictness)

    @cached_property
    def _strictness(self) -> bool | None:
        """Whether the reference passes the full check, only the basic one, or (None) neither."""
        with self._stage.file(self.reference) as path:
            passed = (full for full in (True, False) if not checker_complaint(path, full=full))
            return next(passed, None)

    def _is_excused(self, difference: Difference, position: int) -> bool:
        """A candidate is not to blame where the runtime's optimizations break the original too."""
        own = self._optimized_reference[position]
        # That the original's numbers drift is no excuse for failing outright.
        if not own.complaint or (math.isinf(difference.excess) and math.isfinite(own.excess)):
            return False
        if not any(note.startswith(_RUNTIME_NOTE) for note in self.notes):
            self.notes.append(
                f"{_RUNTIME_NOTE} {own.complaint}. "
                "Where they do, the values were compared with them off only."
            )
        return True

    @cached_property
    def _optimized_reference(self) -> list[Difference]:
        with self._stage.file(self._runnable) as path:
            return list(self._differences(path, self._observed, optimized=True))

    def _may_be_rounding(self, difference: Difference) -> bool:
        """Whether rounding alone takes the original about as far out of tolerance."""
        return (
            math.isfinite(difference.excess)
            and difference.excess <= SPREAD_OF_ROUNDING * self._own_excess
        )

    @cached_property
    def _own_excess(self) -> float:
        """By how many tolerances the jittered original misses; 0 if it stays within one."""
        with self._stage.file(jittered(self._runnable)) as path:
            found = self._differences(path, self._observed, optimized=False)
            return max((d.excess for d in found if d.complaint and d.excess < math.inf), default=0)
