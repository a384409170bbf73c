"""What a job on an ONNX model returns."""

from collections import Counter
from pathlib import Path

import onnx
import onnx_ir as ir

from foldry import formats
from foldry.graph.nesting import all_graphs
from foldry.graph.operators import kind
from foldry.result import Result
from foldry_schemas.options import Format
from foldry_schemas.report import ModelSummary, Report


class GraphResult(Result):
    """Weights that did not change stay in the input's file."""

    def __init__(self, model: ir.Model, report: Report, external_data: bool) -> None:
        super().__init__(report)
        self._model, self._external_data = model, external_data

    def to_proto(self) -> onnx.ModelProto:
        return formats.to_proto(self._model)

    def _write(self, path: Path, format: Format) -> list[Path]:
        return formats.write(self._model, path, format=format, external_data=self._external_data)


def summarize(model: ir.Model, format: Format) -> ModelSummary:
    operators: Counter[str] = Counter()
    tensors: list[ir.TensorProtocol | None] = []
    for graph in all_graphs(model):
        tensors += [value.const_value for value in graph.initializers.values()]
        for node in graph:
            operators[kind(node)] += 1
            if node.op_type == "Constant" and (stored := node.attributes.get("value")):
                tensors.append(stored.value)
    return ModelSummary(
        format=format,
        opset=model.opset_imports.get("", 0),
        nodes=operators.total(),
        weight_bytes=sum(tensor.nbytes for tensor in tensors if tensor is not None),
        operators=dict(operators.most_common()),
    )
