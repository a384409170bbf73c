"""Finds the fastest model whose errors stay within the budget."""

import hashlib
import math
import pickle
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from statistics import median
from timeit import timeit
from typing import Any

import numpy as np
import onnx_ir as ir

from foldry import runtime
from foldry.precision.bench import Bench, results
from foldry.precision.closeness import Budget, Evidence
from foldry.precision.harms import harms
from foldry.precision.lowering import Lowering
from foldry.precision.ranking import Step, costs_of, steps, steps_within
from foldry.precision.savings import savings
from foldry.runtime import Feeds, Session
from foldry.sites import Log
from foldry.timing.race import NOISE
from foldry_schemas.options import Options
from foldry_schemas.precision import Point

_MOST_SAMPLES = 8
"""For calibrating, and again for judging during the search. The result is judged on all."""
_CLOSE_ENOUGH = 0.02
"""Of the time that the result takes."""
_ROUNDS, _ROUND_SECONDS = 3, 0.2


@dataclass(eq=False)
class Candidate:
    lowering: Lowering
    variants: dict[str, str]
    point: Point

    def build(self) -> tuple[ir.Model, Log]:
        return self.lowering.build(self.variants)


class Search:
    def __init__(
        self,
        original: ir.Model,
        samples: Sequence[Feeds],
        options: Options,
        scratch: Path,
        say: Callable[[str], None],
    ) -> None:
        self._original, self._options, self._scratch, self._say = original, options, scratch, say
        self._bench, self._budget = Bench(original, options, scratch), Budget(original, options)
        self._samples = list({_digest(feeds): feeds for feeds in samples}.values())
        self.calibration = self._samples[::2][:_MOST_SAMPLES]
        self.unseen = len(self._samples) - len(self.calibration)
        self.rows_of_logits = 0
        self._held_out = self._samples[1::2][:_MOST_SAMPLES]
        self._judging = [*self._held_out, *self.calibration]
        self._expected = list(results(self._bench.open(original, on_cpu=True), self._judging))
        self._baseline = self._bench.open(original, timed=True)
        self._spreads: list[float] = []
        self.candidates: list[Candidate] = []

    def lowering_of(self, model: ir.Model, untied: frozenset[str]) -> Lowering:
        self._say("Calibrating")
        return Lowering(model, self.calibration, self._bench, self._options, untied)

    def explore(self, lowering: Lowering, exact_ms: float) -> None:
        """Bisect for the most steps that the budget allows."""
        ranked = self._ranked(lowering, exact_ms)
        saved = [0, *accumulate(step.saved_ms for step in ranked)]
        good, bad, count = 0, len(ranked) + 1, len(ranked)
        while good < count < bad:
            variants = {step.at: step.variant for step in ranked[:count]}
            self._say(f"Trying {len(variants)} of {len(lowering.layers)} layers in lower precision")
            point = self.attempt(lowering, variants, may_stop=count < len(ranked)).point
            good, bad = (count, bad) if point.within_budget else (good, count)
            result_ms = max(exact_ms - saved[good], saved[good])
            if bad > len(ranked) or saved[bad] - saved[good] < _CLOSE_ENOUGH * result_ms:
                break
            middle = int(np.searchsorted(saved, (saved[good] + saved[bad]) / 2))
            if count == len(ranked) and point.expected_error:
                # Errors are noisy, so halving would often leave a near miss too far behind.
                share = (self._options.max_error or 0) / point.expected_error
                middle = max(middle, steps_within(ranked, share**2)) if share < 1 else middle
            count = min(max(middle, good + 1), bad - 1)

    def retreat(self, candidate: Candidate) -> None:
        """Try one without the last quarter of its layers, which have the worst prices."""
        if kept := [*candidate.variants.items()][: len(candidate.variants) * 3 // 4]:
            self._say(f"Trying {len(kept)} layers in lower precision")
            self.attempt(candidate.lowering, dict(kept), may_stop=True)

    def attempt(
        self, lowering: Lowering, variants: Mapping[str, str], *, may_stop: bool = False
    ) -> Candidate:
        """With `may_stop`, the samples after one that misses the budget are left out."""
        model, _ = lowering.build(variants)
        session = self._bench.open(model)
        evidence = self._evidence(session, may_stop)
        if self._options.threads:
            session = self._bench.open(model, timed=True)
        speedup = self._speedup(session, _ROUNDS if evidence.will_hold else 1)
        point = Point(layers=len(variants), speedup=speedup, **_facts(evidence))
        self.candidates.append(Candidate(lowering, dict(variants), point))
        return self.candidates[-1]

    def confirm(self, candidate: Candidate, model: ir.Model) -> bool:
        """Judge on every sample, with the runtime's optimizations on and off."""
        self._say("Judging the result on all samples")
        bench, point = self._bench, candidate.point
        sessions = [bench.open(model, optimized=optimized) for optimized in (True, False)]
        streams = [bench.open(self._original, on_cpu=True), *sessions]
        deviations = [
            [self._budget.deviation(expected, each) for each in got]
            for expected, *got in zip(*(results(s, self._samples) for s in streams), strict=True)
        ]
        evidences = [self._budget.evidence(each, 0) for each in zip(*deviations, strict=True)]
        self.rows_of_logits = sum(len(each.tolerances) for each, _ in deviations)
        worst = max(evidences, key=lambda each: (not each.is_met, each.error))
        point.error = _finite(worst.error)
        point.agreement, point.cosine = worst.agreement, worst.cosine
        point.within_budget &= worst.is_met
        return point.within_budget

    def _evidence(self, session: Session, may_stop: bool) -> Evidence:
        deviations, unseen = [], len(self._held_out)
        for expected, got in zip(self._expected, results(session, self._judging), strict=True):
            deviations.append(self._budget.deviation(expected, got))
            if may_stop and self._budget.is_exceeded_by(deviations[-1]):
                return replace(self._budget.evidence(deviations, unseen), expected_error=math.inf)
        # A search would favour the model whose errors happen to lie close together.
        evidence = self._budget.evidence(deviations, unseen, median(self._spreads or [0]))
        self._spreads.append(evidence.spread)
        return evidence

    def _ranked(self, lowering: Lowering, exact_ms: float) -> list[Step]:
        self._say(f"Timing {len(lowering.noises)} layers in lower precision")
        saved = savings(lowering, self._samples[0], self._options, self._scratch)
        if sum(max(each.values()) for each in saved.values()) <= NOISE * exact_ms:
            for at in saved:
                lowering.leave(at, "all layers together would save too little to measure")
            return []
        costs = costs_of(
            saved,
            lowering.noises,
            lambda probed: harms(
                lowering, probed, self.calibration, self._bench, self._budget, self._say
            ),
        )
        return steps(costs)

    def _speedup(self, session: Session, rounds: int) -> float:
        """Enough for a plot. The result itself is timed with care later."""
        device, feeds = self._options.device, self._samples[0]
        calls = [runtime.bind_for_timing(each, feeds, device) for each in (self._baseline, session)]
        ratios, started = list[float](), time.perf_counter()
        calls[1]()
        while len(ratios) < rounds or time.perf_counter() - started < _ROUND_SECONDS:
            before, after = (timeit(call, number=1) for call in calls)
            ratios.append(before / after)
        return median(ratios)


def _facts(evidence: Evidence) -> dict[str, Any]:
    return {
        "error": _finite(evidence.error),
        "expected_error": _finite(evidence.expected_error),
        "agreement": evidence.agreement,
        "cosine": evidence.cosine,
        "within_budget": evidence.will_hold,
    }


def _finite(error: float) -> float | None:
    return error if math.isfinite(error) else None


def _digest(feeds: Feeds) -> bytes:
    """A sample that is given twice must not count as two."""
    return hashlib.sha256(pickle.dumps(sorted(feeds.items()))).digest()
