"""The values inside a model on one sample, as far as timing needs them."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from foldry import runtime
from foldry.algebra import Int, substitute, variables
from foldry.algebra.polynomial import Atom
from foldry.choosing.excerpt import excerpt
from foldry.graph.facts import dtype, facts, operands, static
from foldry.rewriting.workspace import Workspace

_HEAVY = frozenset({"Conv", "ConvTranspose", "Gemm", "GRU", "Loop", "LSTM", "MatMul", "Scan"})
_MOST_LIGHT_NODES = 64


class Sampler:
    def __init__(self, feeds: runtime.Feeds, path: Path, threads: int) -> None:
        self._feeds, self._path, self._threads = feeds, path, threads
        self._sizes: dict[Atom, Int] = {}
        self._shapes: dict[ir.Value, tuple[int, ...]] = {}

    def dims(self, value: ir.Value, workspace: Workspace) -> tuple[int, ...]:
        if (symbolic := facts(value).shape) is None:
            if value not in self._shapes:
                self._shapes[value] = np.shape(self._run([value], workspace)[0])
            return self._shapes[value]
        if any(symbol not in self._sizes for dim in symbolic for symbol in variables(dim)):
            self._read_sizes(workspace)
        return tuple(static(substitute(dim, self._sizes)) for dim in symbolic)

    def feeds(self, values: list[ir.Value], workspace: Workspace) -> dict[str, Any]:
        """Masks and indices as they really are. Activations only have to have the right shape."""
        real = [v for v in values if not dtype(v).is_floating_point() or _is_cheap_to_compute(v)]
        known = dict(zip(real, self._run(real, workspace), strict=True))
        rng = np.random.default_rng(0)
        for value in values:
            if value not in known:
                noise = rng.standard_normal(self.dims(value, workspace), np.float32)
                known[value] = np.asarray(noise, dtype(value).numpy())
        return {str(value.name): array for value, array in known.items()}

    def _read_sizes(self, workspace: Workspace) -> None:
        origins = {
            symbol: (value, axis)
            for symbol, (value, axis) in workspace.inference.origins.items()
            if value.graph is workspace.model.graph
        }
        values = list(dict.fromkeys(value for value, _ in origins.values()))
        arrays = dict(zip(values, self._run(values, workspace), strict=True))
        for symbol, (value, axis) in origins.items():
            self._sizes[symbol] = np.shape(arrays[value])[axis]

    def _run(self, values: list[ir.Value], workspace: Workspace) -> list[Any]:
        computed = [value for value in values if not value.is_graph_input()]
        known: dict[ir.Value, Any] = {}
        if computed:
            part = excerpt(computed, lambda _: True)
            session = part.open(workspace.model, self._path, self._threads, optimized=False)
            feeds = {str(value.name): self._given(value) for value in part.inputs}
            known = dict(zip(computed, runtime.bind(session, feeds)(), strict=True))
        return [known[value] if value in known else self._given(value) for value in values]

    def _given(self, value: ir.Value) -> Any:
        if value.name not in self._feeds and value.const_value is not None:
            return value.const_value.numpy()
        return self._feeds[str(value.name)]


def _is_cheap_to_compute(value: ir.Value) -> bool:
    reached = [value]
    for each in reached:
        if (node := each.producer()) is not None:
            if node.op_type in _HEAVY or len(reached) > _MOST_LIGHT_NODES:
                return False
            reached += [source for source in operands(node) if source not in reached]
    return True
