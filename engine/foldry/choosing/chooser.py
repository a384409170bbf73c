"""Times each variant of a rewrite against what it would replace, once for each kind of region."""

import time
from collections.abc import Callable, Generator, Hashable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from statistics import median

import numpy as np
import onnx_ir as ir

from foldry import runtime
from foldry.choosing.region import Region, region_of
from foldry.choosing.sampler import Sampler
from foldry.graph.facts import NotKnown, operands
from foldry.rewriting import NoMatch, edit
from foldry.rewriting.proposal import Proposal
from foldry.rewriting.rule import Undecided
from foldry.rewriting.workspace import Workspace
from foldry.sites import Site
from foldry.timing.race import Call, Race, race
from foldry_schemas.options import Options
from foldry_schemas.report import Choice, Trial

_RACE_SECONDS = 0.2, 0.8
_MOST_SAMPLES = 4
_LARGEST_CACHE_BYTES = 1 << 26
_EXAMPLES = 5
_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")


class Chooser:
    def __init__(
        self,
        samples: Sequence[runtime.Feeds],
        weight_bytes: int,
        options: Options,
        scratch: Path,
        *,
        alone: bool = False,
    ) -> None:
        """A region is timed among its neighbours, or else `alone`."""
        self._alone = alone
        self._path = scratch / "region.onnx"
        self._threads = runtime.threads_for(options.threads)
        self._device = options.device
        self._samplers = [Sampler(feeds, self._path, self._threads) for feeds in _distinct(samples)]
        self._seconds_left = options.search_seconds
        # In the whole model, the other layers push a region's weights out of the caches.
        evicted = min(weight_bytes, _LARGEST_CACHE_BYTES) if self._device == "cpu" else 0
        self._other_layers = np.ones(evicted, np.uint8)
        self._by_region: dict[Hashable, Choice] = {}
        self.untimed = 0
        """How many regions came after the time was up."""
        self.departed = False
        """Whether any decision differs from that of a job without timing."""

    @property
    def choices(self) -> list[Choice]:
        return [choice for choice in self._by_region.values() if choice.trials]

    def __call__(
        self, site: Site, question: Undecided, build: Callable[[str], Proposal]
    ) -> str | None:
        """The variant to apply here, or None."""
        if (choice := self.time(site, question, build)) is None:
            return question.untimed
        choice.chosen = _winner(choice.trials, question.untimed)
        choice.count += 1
        choice.at += [site.at][: _EXAMPLES - len(choice.at)]
        if won := [trial for trial in choice.trials if trial.variant == choice.chosen]:
            choice.saved_ms = choice.count * (won[0].before_ms - won[0].after_ms)
        self.departed |= choice.chosen != question.untimed
        return choice.chosen

    def time(
        self, site: Site, question: Undecided, build: Callable[[str], Proposal]
    ) -> Choice | None:
        """The trials for this kind of region, unless it cannot be timed."""
        choice, started = None, time.monotonic()
        regions = _regions(question, build, self._alone)
        with closing(regions), suppress(NotKnown, *runtime.ERRORS):
            for variant, region, workspace in regions:
                if choice is None:
                    key = site.rule, question.variants, self._signature(region, workspace)
                    if choice := self._by_region.get(key):
                        break
                    if self._seconds_left <= 0:
                        self.untimed += 1
                        break
                    title = self._title(region, workspace)
                    choice = self._by_region[key] = Choice(rule=site.rule, region=title)
                choice.trials += self._trials(variant, region, workspace)
        self._seconds_left -= time.monotonic() - started
        return choice

    def _signature(self, region: Region, workspace: Workspace) -> Hashable:
        """The sizes inside follow from those that enter, and may not be inferred yet."""
        return tuple(
            (
                node.op_type,
                *(str(a) for a in node.attributes.values() if a.type != ir.AttributeType.GRAPH),
                *(
                    each.dims(value, workspace)
                    for each in self._samplers
                    for value in operands(node)
                    if value.producer() not in region.replaced
                ),
            )
            for node in region.replaced
        )

    def _title(self, region: Region, workspace: Workspace) -> str:
        def size(node: ir.Node) -> list[tuple[int, ...]]:
            return [self._samplers[0].dims(value, workspace) for value in operands(node)[:2]]

        main = next(
            (n for n in region.replaced if n.op_type.endswith(_PRODUCTS)), region.replaced[0]
        )
        others = len(region.replaced) - 1
        shapes = ", ".join(str(list(dims)) for dims in size(main))
        return f"{main.op_type} of {shapes}" + f" and {others} more nodes" * (others > 0)

    def _trials(self, variant: str, region: Region, workspace: Workspace) -> list[Trial]:
        """One for each sample, until the variant has failed to win."""
        sides = region.before, region.after
        trials = []
        # A variant that the runtime cannot run is simply not chosen.
        with suppress(*runtime.ERRORS):
            sessions = [
                s.open(workspace.model, self._path, self._threads, True, self._device)
                for s in sides
            ]
            for sampler in self._samplers:
                feeds = sampler.feeds(list({*sides[0].inputs, *sides[1].inputs}), workspace)
                before, after = (
                    runtime.bind_for_timing(
                        session,
                        {str(v.name): feeds[str(v.name)] for v in side.inputs},
                        self._device,
                    )
                    for session, side in zip(sessions, sides, strict=True)
                )
                trials.append(_trial(variant, self._race(before, after)))
                if trials[-1].speedup.verdict != "faster":
                    break
            return trials
        return []

    def _race(self, before: Call, after: Call) -> Race:
        """A short race; and a longer one for a variant that looks better, but not surely."""
        for seconds in _RACE_SECONDS:
            times = race(before, after, seconds, lambda: self._other_layers.max(initial=0))
            if times.speedup.ratio < 1 + times.noise or times.speedup.verdict == "faster":
                break
        return times


def _regions(
    question: Undecided, build: Callable[[str], Proposal], alone: bool
) -> Generator[tuple[str, Region, Workspace], None, None]:
    for variant in question.variants:
        try:
            proposal = build(variant)
        except (NoMatch, NotKnown):
            continue
        try:
            yield variant, region_of(proposal, alone=alone), proposal.g.workspace
        finally:
            edit.discard(proposal.g)


def _trial(variant: str, times: Race) -> Trial:
    before, after = (1000 * median(side) for side in (times.before, times.after))
    return Trial(variant=variant, before_ms=before, after_ms=after, speedup=times.speedup)


def _winner(trials: list[Trial], untimed: str | None) -> str | None:
    """The variant that saves most, of those that are faster on every sample."""
    saved: dict[str, float] = {}
    for trial in trials:
        saved[trial.variant] = saved.get(trial.variant, 0) + 1 - 1 / trial.speedup.ratio
    verdicts = {(trial.variant, trial.speedup.verdict) for trial in trials}
    unproven = {variant for variant, verdict in verdicts if verdict != "faster"}
    fallback = None if (untimed, "slower") in verdicts else untimed
    return max((v for v in saved if v not in unproven), key=saved.__getitem__, default=fallback)


def _distinct(samples: Sequence[runtime.Feeds]) -> list[runtime.Feeds]:
    """A sample of each shape; of very many, the smallest, the largest and some between."""
    by_shape = {str([np.shape(v) for v in feeds.values()]): feeds for feeds in reversed(samples)}
    kept = list(reversed(by_shape.values()))
    if len(kept) <= _MOST_SAMPLES:
        return kept
    kept.sort(key=lambda feeds: -sum(np.size(value) for value in feeds.values()))
    return [kept[round(i)] for i in np.linspace(0, len(kept) - 1, _MOST_SAMPLES)]
