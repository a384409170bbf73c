"""The search for inputs that the model accepts, and the samples made from what it finds."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

from foldry.checking.compare import overflows, proves_nothing
from foldry.checking.inputs.footing import Footing, Variation, element_count
from foldry.checking.inputs.generator import MOST_ELEMENTS, Generator
from foldry.checking.inputs.layout import Shapes
from foldry.checking.inputs.values import Caution, Style, is_mask, make_feeds, nearby, overrides
from foldry.checking.running import Outputs, RejectedError, RunawayError
from foldry.runtime import Feeds
from foldry_schemas.errors import FoldryError

_ENOUGH_ELEMENTS = 400_000
"""Batches are cut down to this, and large samples stop at three once they have fed this many."""
_MOST_RUNAWAYS = 3
_SLOW_WHEN_SMALL = 0.5
"""Seconds. At the usual sizes, the dozens of runs that timing takes would last many minutes."""


class Accepted(NamedTuple):
    feeds: Feeds
    outputs: Outputs
    seconds: float


_PLAN = (
    (Variation(2, longer=3), Style(0, "right-padded")),
    (Variation(3, descending=True), Style(1, "left-padded", overrides=True)),
    (Variation(1, exactly=1), Style(2)),
    (Variation(6, longer=5), Style(3, "holes")),
    (Variation(1, longer=32), Style(4, "first masked", scale=6, overrides=True)),
    (Variation(2, exactly=1), Style(5, "empty")),
    (Variation(1, longer=1, descending=True), Style(6, "holes", scale=0.1)),
    (Variation(4, exactly=2), Style(7, scale=6)),
)


class Search:
    """Generated inputs for one loaded model. `run` raises `RejectedError` for those it refuses."""

    def __init__(self, generator: Generator, run: Callable[[Feeds], Outputs]) -> None:
        self._generator, self._run = generator, run
        self._runaways = 0
        self._refused: set[object] = set()
        self.failure = ""
        """Why the first refused sample was refused."""

    def samples(self) -> Iterator[Accepted]:
        """Samples for checking, with the model's outputs."""
        if self._footing is None:
            for seed, feeds in enumerate(self._generator.samples[:2]):
                yield from filter(None, [self._attempt(nearby(feeds, seed))])
            return
        yield from self._planned(self._footing)
        yield from self._at_the_users_sizes(self._footing)

    def typical(self) -> Feeds | None:
        """Inputs of a size that is worth timing: the requested one, else one of each thing."""
        if (footing := self._footing) is None:
            return None
        if self._generator.requested:
            return self._at_requested_shape(footing, Style(0)).feeds
        small = self._first(footing, [footing.shapes(), footing.shapes(Variation(2))], Style(0))
        layout = footing.layout
        usual = {
            d: 1 if layout.is_step(d) else max(size, 224 if layout.is_spatial(d) else 128)
            for d, size in footing.sizes.items()
            if not layout.is_batch(d)
        }
        larger = replace(footing, sizes={**footing.sizes, **usual}).shapes()
        is_slow = small is not None and small.seconds > _SLOW_WHEN_SMALL
        is_sensible = larger != footing.shapes() and element_count(larger) <= MOST_ELEMENTS
        options = [larger] if is_sensible and not is_slow else []
        accepted = self._first(footing, options, Style(0)) or small
        return accepted.feeds if accepted else None

    @cached_property
    def _footing(self) -> Footing | None:
        """The loosest relations that hold whichever dimension is the larger.

        Failing that, any point that runs at all.
        """
        for probes in (
            [Variation(2), Variation(2, descending=True)],
            [Variation(1), Variation(1, descending=True)],
            [None],
        ):
            for footing, caution in product(self._generator.footings(), Caution):
                footing = replace(footing, caution=caution)
                distinct = {str(shapes): shapes for shapes in map(footing.shapes, probes)}
                if all(self._try(footing, s, _PLAN[0][1], caution) for s in distinct.values()):
                    return footing
        return None

    def _planned(self, footing: Footing) -> Iterator[Accepted]:
        inputs, fed = footing.layout.inputs, 0
        has_masks = any(is_mask(each) or each.role.markers for each in inputs)
        for number, (variation, style) in enumerate(_PLAN if inputs else _PLAN[:2]):
            if number >= 3 and fed > _ENOUGH_ELEMENTS and not has_masks:
                return
            if accepted := self._first(footing, _retreats(footing, variation), style):
                fed += sum(getattr(accepted.feeds[each.name], "size", 0) for each in inputs)
                yield accepted
        long = footing.shapes(Variation(37))
        if long != footing.shapes() and all(map(footing.layout.is_batch, footing.sizes)):
            # With nothing else dynamic, the first axis may well be a sequence.
            small = [long] if element_count(long) <= _ENOUGH_ELEMENTS / 20 else []
            yield from filter(None, [self._first(footing, small, Style(8, "holes"))])

    def _at_the_users_sizes(self, footing: Footing) -> Iterator[Accepted]:
        if self._generator.requested:
            yield self._at_requested_shape(footing, Style(9, "right-padded"))
        for shapes in self._generator.seen[:1]:
            sizes = footing.layout.sizes_in(shapes)
            if sizes:
                around = replace(footing, sizes={**footing.sizes, **sizes})
                options = [around.shapes(Variation(2, longer=1)), footing.shapes(pinned=sizes)]
                yield from filter(None, [self._first(footing, options, Style(10, "right-padded"))])

    def _at_requested_shape(self, footing: Footing, style: Style) -> Accepted:
        requested = self._generator.requested
        sizes = footing.layout.sizes_in(requested)
        for dimension, terms in footing.relations.items():
            if dimension in sizes and len(terms) == 1 and isinstance(terms[0], str):
                sizes.setdefault(terms[0], sizes[dimension])
        self.failure = ""
        if accepted := self._first(footing, [footing.shapes(pinned=sizes) | requested], style):
            return accepted
        raise FoldryError(
            "invalid-options",
            f"The model does not run at the sizes of --shape: {self.failure}. "
            "Choose sizes that it accepts, or give a sample with --inputs.",
        )

    def _first(self, footing: Footing, options: Sequence[Shapes], style: Style) -> Accepted | None:
        cautions = [caution for caution in Caution if caution >= footing.caution]
        attempts = (self._try(footing, s, style, c) for c, s in product(cautions, options))
        return next(filter(None, attempts), None)

    def _try(
        self, footing: Footing, shapes: Shapes, style: Style, caution: Caution
    ) -> Accepted | None:
        key = tuple(shapes.values()), style, caution
        if key in self._refused or self._runaways >= _MOST_RUNAWAYS:
            return None
        feeds, defaults = (
            make_feeds(footing.layout.inputs, shapes, style, caution),
            self._generator.defaults,
        )
        if style.overrides and defaults:
            for seed in (style.seed, 2 * style.seed):  # The second keeps integers as they are.
                if accepted := self._attempt({**overrides(defaults, seed), **feeds}):
                    return accepted
        accepted = self._attempt(feeds)
        # On the brink of overflow, the order of a sum decides which elements go over.
        if not accepted or (style.scale > 1 and overflows(accepted.outputs.values())):
            self._refused.add(key)
            return None
        return accepted

    def _attempt(self, feeds: Feeds) -> Accepted | None:
        start = time.perf_counter()
        try:
            outputs = self._run(feeds)
        except RejectedError as error:
            self._runaways += isinstance(error, RunawayError)
            self.failure = self.failure or str(error)
            return None
        if proves_nothing(outputs.values()):
            self.failure = self.failure or "its outputs are all NaN"
            return None
        return Accepted(feeds, outputs, time.perf_counter() - start)


def _retreats(footing: Footing, variation: Variation) -> list[Shapes]:
    """The shapes of a variation, then of ever less of it."""
    while variation.batch > 2 and element_count(footing.shapes(variation)) > _ENOUGH_ELEMENTS:
        variation = replace(variation, batch=variation.batch - 1)
    usual = replace(variation, longer=0, exactly=None)
    retreats = (variation, usual, replace(variation, batch=1), replace(usual, batch=1), None)
    return list({str(shapes): shapes for shapes in map(footing.shapes, retreats)}.values())
