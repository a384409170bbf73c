"""Checking that a tensor's data fits its type and shape, and expanding sparse tensors."""

import math

import numpy as np
import onnx
import onnx_ir as ir
from onnx import AttributeProto, TensorProto

from foldry.formats.errors import UnreadableError, malformed
from foldry.formats.onnx.external import ExternalData
from foldry.formats.onnx.walk import STANDARD_DOMAINS, Body
from foldry.weights import Array, byte_count

MAX_DENSE_BYTES = 1 << 30
"""How much a model's sparse tensors may take once they are dense."""
_MAX_RANK = 64  # NumPy's
_TYPES = {dtype.value: dtype for dtype in ir.DataType if dtype != ir.DataType.UNDEFINED}


def check_tensor(tensor: TensorProto, data: ExternalData) -> None:
    dtype = _check_type_and_shape(tensor.name, tensor.data_type, list(tensor.dims))
    is_external = tensor.data_location == TensorProto.EXTERNAL
    needed = math.prod(tensor.dims)
    if is_external or tensor.HasField("raw_data"):
        if dtype == ir.DataType.STRING:
            raise malformed(f"tensor {tensor.name!r} holds strings as raw data")
        needed, unit = byte_count(dtype, tensor.dims), "bytes"
        if is_external:
            data.resolve(tensor, needed)
            return
        found = len(tensor.raw_data)
    else:
        field = onnx.helper.tensor_dtype_to_field(tensor.data_type)
        found, unit = len(getattr(tensor, field)), "values"
        if dtype in (ir.DataType.COMPLEX64, ir.DataType.COMPLEX128):
            needed *= 2
        elif dtype != ir.DataType.STRING and dtype.bitwidth in (2, 4):
            needed = byte_count(dtype, tensor.dims)
    if found != needed:
        raise malformed(
            f"tensor {tensor.name!r} of shape {list(tensor.dims)} needs {needed:,} {unit} "
            f"but has {found:,}"
        )


def _check_type_and_shape(name: str, data_type: int, dims: list[int]) -> ir.DataType:
    if data_type not in _TYPES:
        raise malformed(f"tensor {name!r} has the unknown element type {data_type}")
    if len(dims) > _MAX_RANK or min(dims, default=0) < 0 or math.prod(filter(None, dims)) >> 56:
        raise malformed(f"tensor {name!r} has the impossible shape {dims[:_MAX_RANK]}")
    return _TYPES[data_type]


class Densifier:
    """Makes sparse initializers and constants dense, since the graph IR has no sparse tensors."""

    def __init__(self, data: ExternalData) -> None:
        self._data = data
        self._bytes = 0
        self.count = 0

    def expand(self, body: Body, attributes: list[AttributeProto]) -> None:
        if isinstance(body, onnx.GraphProto):
            body.initializer.extend(map(self._dense, body.sparse_initializer))
            body.ClearField("sparse_initializer")
        if not any(attribute.type == attribute.SPARSE_TENSOR for attribute in attributes):
            return
        for node in body.node:
            if node.op_type == "Constant" and node.domain in STANDARD_DOMAINS:
                for attribute in node.attribute:
                    if attribute.HasField("sparse_tensor"):
                        dense = self._dense(attribute.sparse_tensor)
                        attribute.CopyFrom(onnx.helper.make_attribute("value", dense))

    def _dense(self, sparse: onnx.SparseTensorProto) -> TensorProto:
        name, dims = sparse.values.name, list(sparse.dims)
        dtype = _check_type_and_shape(name, sparse.values.data_type, dims)
        values, indices = self._array(sparse.values), self._array(sparse.indices)
        self.count += 1
        self._bytes += math.prod(dims) * values.itemsize
        if self._bytes > MAX_DENSE_BYTES:
            raise UnreadableError(
                f"has sparse tensors that pass {MAX_DENSE_BYTES >> 30} GB once dense. "
                "Save them as dense tensors with external data.",
                "limit-exceeded",
            )
        dense = np.full(dims, b"" if dtype == ir.DataType.STRING else 0, values.dtype)
        try:
            if indices.ndim == 2:
                indices = np.ravel_multi_index(tuple(indices.T), dims)
            if indices.shape != values.shape or (indices < 0).any():
                raise ValueError
            dense.reshape(-1)[indices] = values
        except (ValueError, TypeError, IndexError):
            raise malformed(f"the indices of sparse tensor {name!r} do not fit it") from None
        return onnx.numpy_helper.from_array(dense, name)

    def _array(self, proto: TensorProto) -> Array:
        check_tensor(proto, self._data)
        tensor = ir.serde.deserialize_tensor(proto)
        if isinstance(tensor, ir.ExternalTensor):
            tensor = self._data.stored(tensor)
        return tensor.numpy()
