"""Whether a model can take other sizes than it was exported with."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx_ir as ir

from foldry.checking.timing_feeds import timing_feeds
from foldry.preparing import set_shapes
from foldry_schemas.errors import FoldryError
from foldry_schemas.options import Options

Shapes = Mapping[str, Sequence[int | str]]


def resize(model: ir.Model, wanted: Shapes, scratch: Path) -> list[str]:
    """Declare the sizes of `--set-shape`, if the model runs at them. Returns notes."""
    _require_resizable(model, wanted, scratch)
    return set_shapes(model, wanted)


def _require_resizable(model: ir.Model, wanted: Shapes, scratch: Path) -> None:
    """A size that becomes dynamic must work at twice or at half what it was."""
    declared = {str(value.name): list(value.shape or ()) for value in model.graph.inputs}

    def runs(shapes: Shapes) -> bool:
        set_shapes(probe := model.clone(), shapes)
        return timing_feeds(probe, [], Options(), scratch)[0] is not None

    def scaled(name: str, factor: float) -> list[int | str]:
        dims = list(wanted[name])
        for axis, old in enumerate(declared.get(name, [])[: len(dims)]):
            if isinstance(old, int) and old > 0 and isinstance(dims[axis], str):
                dims[axis] = int(old * factor) or 2
        return dims

    twice, half = ({name: scaled(name, factor) for name in wanted} for factor in (2, 0.5))
    if not runs(twice) and (half == twice or not runs(half)) and runs({}):
        tried = ", ".join(f"{name!r} as {dims}" for name, dims in twice.items())
        raise FoldryError(
            "cannot-comply",
            f"--set-shape cannot change these sizes: the model does not run with {tried}, so its "
            "graph holds the old ones. Export it with the sizes or the dynamic axes that you need.",
        )
