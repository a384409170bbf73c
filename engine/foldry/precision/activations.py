"""What flows through a tensor on the calibration samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from foldry import runtime
from foldry.precision.bench import Bench
from foldry.runtime import Feeds
from foldry.weights import Array

_ROWS = 512


@dataclass(frozen=True)
class Activations:
    """By channel."""

    low: Array
    high: Array
    mean: Array
    rows: Array
    """A random choice of positions."""
    peaks: Array
    """The largest magnitude in each sample."""

    @property
    def is_usable(self) -> bool:
        return len(self.rows) > 0 and bool(np.isfinite([self.low, self.high, self.mean]).all())


def observe(
    model: ir.Model, channel_axes: Mapping[str, int], samples: Sequence[Feeds], bench: Bench
) -> dict[str, Activations]:
    model = model.clone()
    values, graph = ir.convenience.create_value_mapping(model.graph), model.graph
    graph.outputs.extend(
        values[name] for name in channel_axes if not values[name].is_graph_output()
    )
    session, names = bench.open(model, on_cpu=True), [value.name for value in graph.outputs]
    random = np.random.default_rng(0)
    seen: dict[str, list[Activations]] = {name: [] for name in channel_axes}
    for feeds in samples:
        arrays = dict(zip(names, runtime.bind(session, feeds)(), strict=True))
        for name, axis in channel_axes.items():
            array = np.moveaxis(arrays[name], axis, -1)
            if len(rows := array.reshape(-1, array.shape[-1])):
                chosen = random.permutation(len(rows))[: _ROWS // len(samples)]
                low, high = rows.min(0), rows.max(0)
                peaks = np.maximum(high, -low)[None]
                seen[name].append(Activations(low, high, rows.mean(0), rows[chosen], peaks))
    return {name: together(parts) for name, parts in seen.items() if parts}


def together(parts: Sequence[Activations]) -> Activations:
    return Activations(
        low=np.min([part.low for part in parts], axis=0),
        high=np.max([part.high for part in parts], axis=0),
        mean=np.mean([part.mean for part in parts], axis=0),
        rows=np.concatenate([part.rows for part in parts]),
        peaks=np.concatenate([part.peaks for part in parts]),
    )
