"""What a result must keep besides its numbers."""

from pathlib import Path

import onnx
import onnx_ir as ir


def checker_complaint(path: Path, *, full: bool) -> str | None:
    """Why ONNX's own checker refuses a file; `full` includes strict shape inference."""
    try:
        onnx.checker.check_model(path, full_check=full)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError) as error:
        return " ".join(str(error).split())[:400]
    return None


def interface_change(before: ir.Model, after: ir.Model) -> str | None:
    """How the inputs, outputs or metadata differ, if they do."""
    for side, old, new in (
        ("input", before.graph.inputs, after.graph.inputs),
        ("output", before.graph.outputs, after.graph.outputs),
    ):
        was, now = ([v for v in values if not _is_weight(v, before)] for values in (old, new))
        if [v.name for v in was] != [v.name for v in now]:
            return f"The {side}s changed from {[v.name for v in was]} to {[v.name for v in now]}."
        for a, b in zip(was, now, strict=True):
            if not _keeps_declaration(a, b):
                return f"The {side} {a.name!r} changed from {a.type}{a.shape} to {b.type}{b.shape}."
            if side == "input" and a.is_initializer() != b.is_initializer():
                return f"The input {a.name!r} gained or lost its default value."
    for field in ("metadata_props", "doc_string", "domain", "model_version"):
        if (getattr(before, field) or None) != (getattr(after, field) or None):
            return f"The model's {field} changed."
    return None


def _is_weight(value: ir.Value, model: ir.Model) -> bool:
    """Before IR version 4 every initializer is listed as an input, and none can be fed."""
    listed = value.is_initializer() and value.is_graph_input() and not value.is_graph_output()
    return listed and model.ir_version < 4


def _keeps_declaration(before: ir.Value, after: ir.Value) -> bool:
    """An output may come to declare what was left unsaid; nothing that was said may change."""
    may_gain = not before.is_graph_input()
    if before.type != after.type and not (may_gain and before.type is None):
        return False
    if before.shape is None or after.shape is None:
        return before.shape is None and (may_gain or after.shape is None)
    return len(before.shape) == len(after.shape) and all(
        a == b or (may_gain and isinstance(a, ir.SymbolicDim) and a.value is None)
        for a, b in zip(before.shape, after.shape, strict=True)
    )
