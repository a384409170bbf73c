"""The first phase: what the user asked to change, before any rule runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import onnx_ir as ir

from foldry.preparing.allowed import require_allowed
from foldry.preparing.mode import DROPOUT_SWITCH_OPSET, lacks_training_switch, set_mode
from foldry.preparing.opset import convert
from foldry.preparing.sizes import check_shapes, fix_shapes
from foldry.preparing.tidying import make_names_unique, unlist_weights
from foldry_schemas.options import Options

if TYPE_CHECKING:
    from foldry.runtime import Feeds

__all__ = ["Prepared", "prepare", "require_allowed"]


@dataclass
class Prepared:
    reference: ir.Model
    """What results are checked against."""
    model: ir.Model
    """The reference at the opset asked for: where rewriting starts, and the baseline for timing."""
    notes: list[str]


def prepare(model: ir.Model, samples: Sequence["Feeds"], options: Options) -> Prepared:
    """Apply the shapes, the mode and the opset that were asked for. `model` may be edited."""
    notes = unlist_weights(model)
    make_names_unique(model)
    check_shapes(model.graph, options.shape)
    if options.fix_shapes:
        notes += fix_shapes(model, samples, options.shape)
    opset = options.opset or model.opset_imports[""]
    if opset != model.opset_imports[""]:
        notes.append(f"Converted from opset {model.opset_imports['']} to {opset}.")
    if (
        options.mode == "training"
        and opset >= DROPOUT_SWITCH_OPSET
        and lacks_training_switch(model)
    ):
        model = convert(model, opset)
    if options.mode:
        notes += set_mode(model, training=options.mode == "training")
    return Prepared(model, convert(model, opset), notes)
