"""Orders the ways of lowering a model from the most careful to the fastest."""

import math
from collections.abc import Mapping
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
