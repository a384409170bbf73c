"""Where to look for inputs that a model accepts."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import numpy as np
import onnx_ir as ir

from foldry.checking.graphs import inlined_graph
from foldry.checking.inputs.footing import Footing, element_count
from foldry.checking.inputs.layout import Layout, Shapes, describe
from foldry.checking.inputs.roles import role_of
from foldry.preparing.sizes import check_shapes
from foldry.runtime import Feeds

_LENGTHS = (8, 32, 64, 128, 224, 256, 384, 512)
_SPATIAL_LENGTHS = (64, 224, 256, 384, 512, 28, 32, 1024, 3000)
_RANKS = (2, 4, 3, 1)
"""What to try for an input that declares no rank."""
MOST_ELEMENTS = 1 << 22
"""The limit on the inputs of a sample, where their sizes are ours to choose."""


class Generator:
    """What can be known about a model's inputs without running it."""

    def __init__(
        self, model: ir.Model, samples: Sequence[Feeds], requested: Mapping[str, Sequence[int]]
    ) -> None:
        check_shapes(model.graph, requested)
        graph = inlined_graph(model)
        self.samples = samples
        self.requested: Shapes = {name: tuple(sizes) for name, sizes in requested.items()}
        self.seen: list[Shapes] = [
            {name: value.shape for name, value in feeds.items() if isinstance(value, np.ndarray)}
            for feeds in samples
        ]
        self.defaults = [v for v in graph.inputs if v.is_initializer() and model.ir_version >= 4]
        roles = {value: role_of(value) for value in graph.inputs if not value.is_initializer()}
        known = (self.seen[0] if samples else {}) | self.requested
        ranks = {value: len(known[value.name]) for value in roles if value.name in known}
        unranked = any(value.shape is None and value not in ranks for value in roles)
        self.layouts = [
            Layout([describe(value, role, ranks.get(value, rank)) for value, role in roles.items()])
            for rank in (_RANKS if unranked else _RANKS[:1])
        ]

    def footings(self) -> Iterator[Footing]:
        """Points to try: small ones first, then the user's sizes, then large ones."""
        anchors = [shapes for shapes in (*self.seen[:1], self.requested) if shapes]
        for rung, layout in product(range(len(_SPATIAL_LENGTHS)), self.layouts):
            dimensions = layout.free({})
            ladders = {
                d: _SPATIAL_LENGTHS if layout.is_spatial(d) else _LENGTHS for d in dimensions
            }
            sizes = {
                d: 1 if layout.is_batch(d) else ladder[min(rung, len(ladder) - 1)]
                for d, ladder in ladders.items()
            }
            points = [sizes, *(sizes | layout.sizes_in(a) for a in anchors if rung == 0)]
            for point, relations in product(points, layout.hypotheses(self.seen)):
                footing = Footing(layout, relations, point)
                if rung == 0 or element_count(footing.shapes()) <= MOST_ELEMENTS:
                    yield footing
