"""From a ModelProto that nobody has checked to a sound model in the graph IR."""

import logging
from collections.abc import Callable

import onnx
import onnx_ir as ir

from foldry.collector import collector_paused
from foldry.formats.errors import UnreadableError, malformed
from foldry.formats.onnx.external import ExternalData
from foldry.formats.onnx.limits import check_limits
from foldry.formats.onnx.maps import hide_maps
from foldry.formats.onnx.slots import replace_tensors
from foldry.formats.onnx.structure import check_structure
from foldry.formats.onnx.tensors import Densifier, check_tensor
from foldry.formats.onnx.walk import bodies, own_tensors
from foldry.graph.nesting import scopes

# Without a handler, what onnx_ir logs about models that it handles well lands on the terminal.
logging.getLogger("onnx_ir").addHandler(logging.NullHandler())


def decode(proto: onnx.ModelProto, data: ExternalData) -> tuple[ir.Model, list[str]]:
    """Validate and convert a proto, which is used up. Also says what had to change."""
    if not proto.HasField("graph"):
        raise UnreadableError(
            "holds no ONNX graph: it is another kind of file, or cut short. Give the .onnx model."
        )
    if proto.training_info:
        raise UnreadableError(
            "has training_info, which rewriting its graph would invalidate. "
            "Clear that field, or export the model for inference.",
            "cannot-comply",
        )
    check_limits(proto)
    densifier = Densifier(data)
    for body, attributes in bodies(proto):
        hide_maps(body)
        for tensor in own_tensors(body, attributes):
            check_tensor(tensor, data)
        densifier.expand(body, attributes)
    in_order = check_structure(proto)
    try:
        model = deserialize(proto, data.stored)
    except (ir.serde.SerdeError, ValueError, TypeError) as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise malformed(str(cause)[:200].strip().rstrip(".")) from None
    notes = []
    if densifier.count:
        notes.append(f"Sparse tensors were made dense ({densifier.count}), as in ONNX Runtime.")
    if not in_order:
        _sort(model)
        notes.append("The nodes were not in topological order, and were sorted.")
    return model, notes


@collector_paused()
def deserialize(
    proto: onnx.ModelProto, follow: Callable[[ir.ExternalTensor], ir.TensorProtocol]
) -> ir.Model:
    """Convert a sound proto, replacing each external reference with what `follow` gives."""

    def attach(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        if isinstance(tensor, ir.serde.TensorProtoTensor):
            tensor.raw.ClearField("metadata_props")  # onnx_ir has a copy, and would write both.
        return follow(tensor) if isinstance(tensor, ir.ExternalTensor) else tensor

    model = ir.serde.deserialize_model(proto)
    replace_tensors(model, attach)
    return model


def _sort(model: ir.Model) -> None:
    try:
        for graph in scopes(model):
            graph.sort()
    except ValueError:
        raise malformed("its graph has a cycle, so a node needs its own result") from None
