"""`--opset`: ONNX's version converter, with what it gets wrong or drops put right."""

import re

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from foldry.formats import restore, skeleton
from foldry.graph.nesting import defined_in, graphs_in
from foldry.graph.operators import signature
from foldry.preparing.converter import convert_proto
from foldry.preparing.respelling import respell
from foldry.preparing.tidying import make_names_unique
from foldry_schemas.errors import FoldryError

NEWEST_OPSET = 28
"""The newest that ONNX Runtime loads. The onnx package also has one that is not yet released."""
_BATCHLESS_SCAN = 9
_FAILURES = (
    RuntimeError,
    ValueError,
    onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
    onnx.version_converter.ConvertError,
)


def convert(model: ir.Model, opset: int) -> ir.Model:
    """The model at another opset. The one given stays as it is."""
    current = model.opset_imports[""]
    if opset == current:
        return model
    if opset > (newest := min(NEWEST_OPSET, onnx.defs.onnx_opset_version())):
        raise FoldryError(
            "cannot-comply",
            f"ONNX Runtime cannot load opset {opset}. Use --opset {newest} or less.",
        )
    flat = model
    try:
        if model.functions:  # The converter would drop them.
            flat = InlinePass()(model.clone()).model
        _require_operators(flat, opset)
        flat = respell(flat, opset)
        converted = restore(convert_proto(skeleton(flat), current, opset), flat)
    except _FAILURES as error:
        raise _refusal(flat, opset, error) from None
    _keep_declarations(flat, converted)
    make_names_unique(converted)
    needed = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)])
    converted.ir_version = max(model.ir_version, needed)
    return converted


def _operators(model: ir.Model) -> list[str]:
    return sorted({node.op_type for node in model.graph.all_nodes() if not node.domain})


def _require_operators(model: ir.Model, opset: int) -> None:
    current = model.opset_imports[""]
    if current < _BATCHLESS_SCAN <= opset and "Scan" in _operators(model):
        raise FoldryError(
            "cannot-comply",
            f"Scan has a batch axis at opset {current} and none at {opset}. Leave out --opset.",
        )
    if lost := [n for n in _operators(model) if signature(n, current) and not signature(n, opset)]:
        lowest = next(n for n in range(opset, current + 1) if all(signature(o, n) for o in lost))
        raise FoldryError(
            "cannot-comply",
            f"Opset {opset} has no {', '.join(lost)}. Use --opset {lowest} or later, "
            "or decompose the model first with --allow-ops.",
        )


def _refusal(model: ir.Model, opset: int, error: Exception) -> FoldryError:
    current = model.opset_imports[""]
    why = " ".join(str(error).rpartition("failed: ")[2].split())[:300].rstrip(".")
    changed = [n for n in _operators(model) if _version(n, current) != _version(n, opset)]
    named = [name for name in _operators(model) if name in re.findall(r"\w+", why)]
    why = "ONNX's converter has no way to do that" if "No Adapter" in why else why
    culprit = " or ".join(named or changed) or "The model"
    return FoldryError(
        "cannot-comply",
        f"{culprit} cannot be converted from opset {current} to {opset}: {why}. "
        f"Choose an opset closer to {current}, or export the model at {opset}.",
    )


def _version(op_type: str, opset: int) -> int | None:
    known = signature(op_type, opset)
    return None if known is None else known.schema.since_version


def _keep_declarations(before: ir.Model, after: ir.Model) -> None:
    """The converter writes its own inferred shapes, and loses notes on what it rebuilds."""
    for field in ("producer_name", "producer_version", "domain", "model_version", "doc_string"):
        setattr(after, field, getattr(before, field))
    after.metadata_props.update(before.metadata_props)
    declared = {v.name: v for graph in graphs_in(before.graph) for v in defined_in(graph)}
    for value in (v for graph in graphs_in(after.graph) for v in defined_in(graph)):
        if (old := declared.get(value.name)) is None:
            if value.producer() is not None and not value.is_graph_output():
                value.type, value.shape = None, None
            continue
        value.type, value.shape, value.doc_string = old.type, old.shape, old.doc_string
        value.metadata_props.update(old.metadata_props)
        if (node := value.producer()) is not None and (source := old.producer()) is not None:
            node.metadata_props.update(source.metadata_props)
