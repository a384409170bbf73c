"""From the graph IR to a ModelProto, with or without its large weights."""

from dataclasses import dataclass

import onnx
import onnx_ir as ir

from foldry.collector import collector_paused
from foldry.formats.onnx.decode import deserialize
from foldry.formats.onnx.external import reference, unrefer
from foldry.formats.onnx.maps import hide_maps, reveal_maps
from foldry.formats.onnx.slots import replace_tensors
from foldry.formats.onnx.walk import bodies, tensors
from foldry.weights import SMALL_BYTES

MARK = "#foldry-weight-"
"""Starts the location of a detached weight. ONNX's checker looks for no file behind a `#`."""


@dataclass
class Detached:
    """A model's proto, and the weights that it refers to, by location."""

    proto: onnx.ModelProto
    weights: dict[str, ir.TensorProtocol]

    def weight_of(self, tensor: onnx.TensorProto) -> ir.TensorProtocol | None:
        if tensor.data_location != onnx.TensorProto.EXTERNAL:
            return None
        return self.weights[reference(tensor)["location"]]


@collector_paused()
def detach(model: ir.Model) -> Detached:
    weights: dict[str, ir.TensorProtocol] = {}

    def stand_in(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        if not _is_weight(tensor):
            return tensor
        location = f"{MARK}{len(weights)}"
        weights[location] = tensor
        return ir.ExternalTensor(
            location,
            None,
            None,
            tensor.dtype,
            shape=ir.Shape(tensor.shape.numpy()),
            name=tensor.name or "",
            doc_string=tensor.doc_string,
            metadata_props=dict(tensor.metadata_props),
        )

    # The serializer reads every tensor but an external one. A clone would double the time.
    undo = replace_tensors(model, stand_in)
    try:
        proto = ir.serde.serialize_model(model)
    finally:
        for step in undo:
            step()
    for body, _ in bodies(proto):
        reveal_maps(body)
        if isinstance(body, onnx.GraphProto):
            _drop_types_of_initializers(body)
    return Detached(proto, weights)


def skeleton(model: ir.Model) -> onnx.ModelProto:
    """The model with references in place of its large weights, none of which is read."""
    return detach(model).proto


def restore(proto: onnx.ModelProto, model: ir.Model) -> ir.Model:
    """A new model from `skeleton(model)`, or from what a tool made of it, with the weights back.

    `model` must not have changed in between, and `proto` is used up.
    """
    weights: dict[str, ir.TensorProtocol] = {}

    def collect(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        if _is_weight(tensor):
            weights[f"{MARK}{len(weights)}"] = tensor
        return tensor

    replace_tensors(model, collect)
    for body, _ in bodies(proto):
        hide_maps(body)
    restored = deserialize(proto, lambda tensor: weights[str(tensor.location)])
    restored.graph.meta.update(model.graph.meta)
    return restored


def to_proto(model: ir.Model) -> onnx.ModelProto:
    """The model with all its weights in memory."""
    detached = detach(model)
    for tensor in tensors(detached.proto):
        if (weight := detached.weight_of(tensor)) is not None:
            unrefer(tensor)
            tensor.raw_data = weight.tobytes()
    return detached.proto


def _is_weight(tensor: ir.TensorProtocol) -> bool:
    if tensor.dtype == ir.DataType.STRING or tensor.nbytes < SMALL_BYTES:
        return isinstance(tensor, ir.ExternalTensor)
    if isinstance(tensor, ir.serde.TensorProtoTensor):
        return not tensor.raw.int64_data  # As raw data, these grow up to eight times.
    return True


def _drop_types_of_initializers(graph: onnx.GraphProto) -> None:
    """`onnx_ir` repeats each initializer's type as a `value_info`, which only grows the file."""
    names = {tensor.name for tensor in graph.initializer}

    # Sorting moves them to the end without the copying, or the quadratic time, of removing them.
    def is_redundant(info: onnx.ValueInfoProto) -> bool:
        return info.name in names and not (
            info.doc_string
            or info.metadata_props
            or info.type.denotation
            or any(dim.denotation for dim in info.type.tensor_type.shape.dim)
        )

    if names and (count := sum(map(is_redundant, graph.value_info))):
        graph.value_info.sort(key=is_redundant)
        del graph.value_info[-count:]
