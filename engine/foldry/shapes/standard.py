"""ONNX's own inference, for the operators that need no symbolic arithmetic."""

from collections.abc import Mapping

import onnx
import onnx_ir as ir

from foldry.algebra import Int
from foldry.graph.facts import MOST_ELEMENTS, facts, is_literal, literal
from foldry.graph.operators import bodies, signature_of
from foldry.shapes.registry import Inferred

# Where ONNX's formulas and the runtime's kernels can disagree about a size.
_DISPUTED_SIZES = frozenset(
    {"AveragePool", "ConvTranspose", "LpPool", "MaxPool", "MaxUnpool", "Range", "Resize", "STFT",
     "Slice", "Upsample"}
)  # fmt: skip


class StandardInference:
    def __init__(self, opsets: Mapping[str, int]) -> None:
        self._opsets = [onnx.helper.make_opsetid(*entry) for entry in opsets.items()]

    def infer(self, node: ir.Node) -> list[Inferred]:
        known = signature_of(node)
        if known is None or bodies(node):
            return []
        symbols: dict[Int, str] = {}
        types, data = {}, {}
        for value in filter(None, node.inputs):
            if facts(value).dtype is None:
                return []
            types[str(value.name)] = _type_proto(value, symbols)
            if is_literal(value) and literal(value).size <= MOST_ELEMENTS:
                data[str(value.name)] = ir.serde.serialize_tensor(literal(value))
        try:
            outputs = onnx.shape_inference.infer_node_outputs(
                known.schema, ir.serde.serialize_node(node), types, data, None, self._opsets
            )
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
            return []
        named = {name: dim for dim, name in symbols.items()}
        sizes = node.op_type not in _DISPUTED_SIZES
        return [_inferred(outputs.get(str(value.name)), named, sizes) for value in node.outputs]


def _type_proto(value: ir.Value, symbols: dict[Int, str]) -> onnx.TypeProto:
    known = facts(value)
    dims = None
    if known.shape is not None:
        dims = [
            dim if isinstance(dim, int) else symbols.setdefault(dim, f"s{len(symbols)}")
            for dim in known.shape
        ]
    return onnx.helper.make_tensor_type_proto(int(known.dtype or 0), dims)


def _inferred(proto: onnx.TypeProto | None, named: dict[str, Int], sizes: bool) -> Inferred:
    if proto is None or not proto.tensor_type.elem_type:
        return Inferred()
    tensor = proto.tensor_type
    if not tensor.HasField("shape"):
        return Inferred(ir.DataType(tensor.elem_type))
    dims = [
        dim.dim_value if sizes and dim.HasField("dim_value") else named.get(dim.dim_param)
        for dim in tensor.shape.dim
    ]
    return Inferred(ir.DataType(tensor.elem_type), dims)
