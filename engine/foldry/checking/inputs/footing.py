"""Sizes at which a model runs, and others near them."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod

from foldry.checking.inputs.layout import Layout, Relations, Shapes
from foldry.checking.inputs.values import Caution


@dataclass(frozen=True)
class Variation:
    """Sizes relative to some that are known to work."""

    batch: int
    longer: int = 0
    exactly: int | None = None
    """The size of all dimensions that are no batch, whatever is known to work."""
    descending: bool = False


@dataclass(frozen=True)
class Footing:
    """A point at which the model runs."""

    layout: Layout
    relations: Relations
    sizes: Mapping[str, int]
    caution: Caution = Caution.NONE

    def shapes(
        self, variation: Variation | None = None, pinned: Mapping[str, int] | None = None
    ) -> Shapes:
        """Different dimensions get different sizes, so that no mix-up of them can hide."""
        layout, sizes = self.layout, {d: self.sizes[d] for d in self.layout.free(self.relations)}
        if variation:
            batches = [d for d in sizes if layout.is_batch(d)]
            lengths = [d for d in sizes if d not in batches]
            order = -1 if variation.descending else 1
            for i, d in enumerate(batches[::order]):
                sizes[d] = variation.batch + i * (variation.batch > 1)
            for i, d in enumerate(lengths[::order]):
                step = 32 if sizes[d] % 32 == 0 else 2
                sizes[d] = variation.exactly or sizes[d] + variation.longer + i % 4 * step
                if variation.exactly == 2 and layout.is_past(d):
                    sizes[d] = 0  # The first step of decoding has an empty cache.
        return layout.shapes(self.relations, {**sizes, **(pinned or {})})


def element_count(shapes: Shapes) -> int:
    return sum(map(prod, shapes.values()))
