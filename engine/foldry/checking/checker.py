"""Holds candidates to the results of the original."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx_ir as ir

from foldry import runtime
from foldry.checking.compare import Difference, compare
from foldry.checking.graphs import inline
from foldry.checking.reference import Case, establish
from foldry.checking.running import RejectedError, Runner
from foldry.checking.staging import Stage
from foldry.checking.tolerance import Tolerance, coarsest_on_the_way, tolerance_for
from foldry.checking.validity import checker_complaint, interface_change
from foldry.runtime import Feeds
from foldry_schemas.options import Options
from foldry_schemas.report import Check


class Checker:
    """Runs the unoptimized reference once, and compares any number of candidates with it."""

    def __init__(
        self, reference: ir.Model, samples: Sequence[Feeds], options: Options, scratch: Path
    ) -> None:
        self._reference = reference.clone()
        self._stage = Stage(reference, scratch)
        self._bench, self._cases = establish(self._reference, samples, options, self._stage)
        self._tolerances = self._choose_tolerances(options)
        self._max_error = 0.0
        self.frozen = self._bench.harness.frozen
        """Outputs of the main-graph nodes that no check can see into; rewrites must spare them."""
        self.notes: list[str] = []
        if not samples:
            self.notes.append(
                "No samples were given, so the inputs were generated; --inputs adds your own."
            )

    def mismatch(self, candidate: ir.Model) -> str | None:
        """Why the candidate is invalid or wrong, in a sentence; None if it passes."""
        if change := interface_change(self._reference, candidate):
            return change
        try:
            runnable, observed = self._bench.harness.apply(candidate)
        except RejectedError as error:
            return f"Around an operator that cannot run, {error}."
        error_so_far = 0.0
        with self._stage.file(runnable) as path:
            if complaint := self._invalidity(candidate, path if runnable is candidate else None):
                return f"The graph is invalid: {complaint}"
            for optimized in (False, True):
                differences = self._differences(path, observed, optimized=optimized)
                for position, difference in enumerate(differences):
                    if difference.complaint and not (optimized and self._is_excused(position)):
                        switch = "on" if optimized else "off"
                        return f"With the runtime's optimizations {switch}, {difference.complaint}."
                    error_so_far = max(error_so_far, difference.error)
        self._max_error = error_so_far
        return None

    def report(self) -> Check:
        """The evidence for the last candidate that passed."""
        given = sum(case.given for case in self._cases)
        generated = len(self._cases) - given
        summary = (
            f"Matches the original on {given} given and {generated} generated samples, "
            "with the runtime's optimizations off and on."
        )
        if obstacles := ", ".join(self._bench.harness.obstacles):
            summary = (
                f"ONNX Runtime cannot run {obstacles}. The regions around match the original's "
                f"on {given} given and {generated} generated samples."
            )
        if self.frozen:
            summary += f" Nodes left as they were: {len(self._bench.harness.whole)}."
        return Check(
            verdict="verified-in-regions" if obstacles else "verified",
            summary=summary,
            judge=runtime.NAME,
            user_samples=given,
            generated_samples=generated,
            max_error=self._max_error,
        )

    def close(self) -> None:
        """Delete the staged weights now, and not when the checker is collected."""
        self._stage.close()

    def _choose_tolerances(self, options: Options) -> dict[str, Tolerance]:
        runnable, observed = self._bench.harness.apply(self._reference)
        coarsest = coarsest_on_the_way(inline(runnable.clone()).graph)
        return {
            label: tolerance_for(
                [case.expected[label] for case in self._cases],
                coarsest.get(name, 0.0),
                options.rtol,
                options.atol,
            )
            for label, name in observed.items()
        }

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
        with self._stage.file(self._reference) as path:
            passed = (full for full in (True, False) if not checker_complaint(path, full=full))
            return next(passed, None)

    def _differences(
        self, path: Path, observed: dict[str, str], *, optimized: bool
    ) -> Iterator[Difference]:
        """One difference for each case, worked out only when it is asked for."""
        try:
            runner = Runner(path, observed, optimized=optimized, threads=self._bench.threads)
        except RejectedError as error:
            yield from [Difference(f"the model does not load: {error}")] * len(self._cases)
            return
        for case in self._cases:
            yield self._difference(runner, case)

    def _difference(self, runner: Runner, case: Case) -> Difference:
        try:
            results = runner.run(case.feeds, seconds=10 + 50 * case.seconds)
        except RejectedError as error:
            return Difference(f"the model fails on {_describe(case)}: {error}")
        error_so_far = 0.0
        for label, got in results.items():
            difference = compare(got, case.expected[label], self._tolerances[label])
            if difference.complaint:
                return Difference(f"{label} {difference.complaint} on {_describe(case)}")
            error_so_far = max(error_so_far, difference.error)
        return Difference(error=error_so_far)

    def _is_excused(self, position: int) -> bool:
        """A candidate is not to blame where the runtime's optimizations break the original too."""
        complaint = self._optimized_reference[position].complaint
        if complaint and not any(note.startswith(_RUNTIME_NOTE) for note in self.notes):
            self.notes.append(f"{_RUNTIME_NOTE} {complaint}. {_RUNTIME_CONSEQUENCE}")
        return complaint is not None

    @cached_property
    def _optimized_reference(self) -> list[Difference]:
        runnable, observed = self._bench.harness.apply(self._reference)
        with self._stage.file(runnable) as path:
            return list(self._differences(path, observed, optimized=True))


_RUNTIME_NOTE = "ONNX Runtime's own optimizations change what the original does:"
_RUNTIME_CONSEQUENCE = "Where they do, the result was checked with them off only."


def _describe(case: Case) -> str:
    shapes = [
        f"{name} {list(value.shape)}"
        for name, value in case.feeds.items()
        if isinstance(value, np.ndarray)
    ]
    listed = ", ".join([*shapes[:3], "…"] if len(shapes) > 3 else shapes)
    return f"{case.title} ({listed})" if listed else case.title
