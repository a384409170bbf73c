"""The first phase: what the user asked to change, before any rule runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import onnx_ir as ir

from foldry.preparing.allowed import require_allowed
from foldry.preparing.declaring import set_shapes
from foldry.preparing.endings import ENDINGS_OPSET
from foldry.preparing.masking import ignore_padding
from foldry.preparing.mode import DROPOUT_SWITCH_OPSET, lacks_training_switch, set_mode
from foldry.preparing.opset import convert
from foldry.preparing.outputs import drop_outputs, keep_outputs
from foldry.preparing.sizes import check_shapes, fix_shapes
from foldry.preparing.slicing import slice_outputs
from foldry.preparing.tidying import make_names_unique, unlist_weights
from foldry_schemas.options import Options

if TYPE_CHECKING:
    from foldry.runtime import Feeds

__all__ = ["Prepared", "prepare", "require_allowed", "set_shapes"]


@dataclass
class Prepared:
    reference: ir.Model
    """What results are checked against."""
    model: ir.Model
    """The reference at the opset asked for: where rewriting starts, and the baseline for timing."""
    notes: list[str]


def prepare(model: ir.Model, samples: Sequence["Feeds"], options: Options) -> Prepared:
    """Apply the outputs, shapes, mode and opset that were asked for. `model` may be edited."""
    notes = unlist_weights(model, options.freeze_weights)
    make_names_unique(model)
    if options.outputs is not None:
        notes += keep_outputs(model, options.outputs)
    if options.drop_outputs:
        notes += drop_outputs(model, options.drop_outputs)
    check_shapes(model.graph, options.shape)
    opset = options.opset or model.opset_imports[""]
    if opset != model.opset_imports[""]:
        notes.append(f"Converted from opset {model.opset_imports['']} to {opset}.")
    has_endings = options.ignore_padding is not None or options.slice_output
    if has_endings and model.opset_imports[""] < min(opset, ENDINGS_OPSET):
        model = convert(model, min(opset, ENDINGS_OPSET))
    # While sizes are symbols, the tokens cannot be mistaken for as many features.
    if options.ignore_padding is not None:
        notes += ignore_padding(model, options.ignore_padding)
    if options.fix_shapes:
        notes += fix_shapes(model, samples, options.shape)
    if options.slice_output:
        notes += slice_outputs(model, options.slice_output)
    if (
        options.mode == "training"
        and opset >= DROPOUT_SWITCH_OPSET
        and lacks_training_switch(model)
    ):
        model = convert(model, opset)
    if options.mode:
        notes += set_mode(model, training=options.mode == "training")
    return Prepared(model, convert(model, opset), notes)
