"""Orders the ways of lowering a model from the most careful to the fastest."""

import math
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple


class Cost(NamedTuple):
    saved_ms: float
    harm: float


class Step(NamedTuple):
    """One layer moves to a faster variant."""

    price: float
    """Harm added for each millisecond saved."""
    at: str
    variant: str
    saved_ms: float


def costs_of(
    saved: Mapping[str, Mapping[str, float]],
    noises: Mapping[str, Mapping[str, float]],
    probe: Callable[[dict[str, str]], Mapping[str, float]],
) -> dict[str, dict[str, Cost]]:
    """Probes each layer's most careful and its fastest variant, and scales those to the others."""
    careful = {at: min(ms, key=noises[at].__getitem__) for at, ms in saved.items()}
    fastest = {at: max(ms, key=ms.__getitem__) for at, ms in saved.items()}
    others = {at: variant for at, variant in fastest.items() if variant != careful[at]}
    probed: dict[str, dict[str, float]] = {at: {} for at in saved}
    for variants in filter(None, (careful, others)):
        for at, harm in probe(variants).items():
            probed[at][variants[at]] = harm

    def harm_of(at: str, variant: str) -> float:
        ratios = {v: (noises[at][variant] + 1e-30) / (noises[at][v] + 1e-30) for v in probed[at]}
        nearest = min(ratios, key=lambda each: abs(math.log(ratios[each])))
        return probed[at][nearest] * ratios[nearest]

    return {at: {v: Cost(ms, harm_of(at, v)) for v, ms in saved[at].items()} for at in saved}


def steps(costs: Mapping[str, Mapping[str, Cost]]) -> list[Step]:
    """Any number of steps from the front gives the least harm for the time that they save."""
    found = []
    for at, variants in costs.items():
        now, price = Cost(0, 0), 0.0
        while faster := [
            ((cost.harm - now.harm) / (cost.saved_ms - now.saved_ms), -cost.saved_ms, variant)
            for variant, cost in variants.items()
            if cost.saved_ms > now.saved_ms and math.isfinite(cost.harm)
        ]:
            slope, _, variant = min(faster)
            price = max(price, slope)
            found.append(Step(price, at, variant, variants[variant].saved_ms - now.saved_ms))
            now = variants[variant]
    return sorted(found, key=lambda step: step.price)


def steps_within(ranked: Sequence[Step], share: float) -> int:
    """How many steps from the front do no more than this share of the harm of all."""
    harms = list(accumulate(step.price * step.saved_ms for step in ranked))
    return bisect_right(harms, share * harms[-1])
