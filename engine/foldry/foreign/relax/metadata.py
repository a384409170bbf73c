"""Tensors in the JSON that `tvm.ir.load_json` takes, in which TVM prints large constants."""

import base64
import json
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from foldry.weights import Array

_MAGIC = 0xDD5E40F096B4A13F
_HEADER = struct.Struct("<QQiiiBBH")
"""Magic, reserved, device and its number, rank, kind of element, bits, lanes."""
_KINDS = {0: "i", 1: "u", 2: "f", 6: "b"}
_CPU = 1


def load(text: str) -> Any:
    """The maps, lists and tensors in it. Anything else is None."""
    document = json.loads(text)
    nodes = document["nodes"]

    def decode(index: int, depth: int) -> Any:
        node = nodes[index]
        kind = (node.get("type") or node.get("type_key") or "").rpartition(".")[2]
        data = node.get("attrs") or node.get("data", [])
        if kind == "Map" and depth == 0:
            if "keys" in node:
                return {key: decode(n, 1) for key, n in zip(node["keys"], data, strict=True)}
            pairs = zip(data[::2], data[1::2], strict=True)
            return {nodes[key]["data"]: decode(n, 1) for key, n in pairs}
        if kind == "Array" and depth < 2:
            return [decode(n, 2) for n in data]
        if kind in ("Constant", "GenericConst") and depth < 3:
            inner = int(data["data" if "data" in data else "value"])
            return _tensor(document["b64ndarrays"][inner]) if "attrs" in node else decode(inner, 3)
        return _tensor(data) if kind in ("Tensor", "NDArray") else None

    return decode(document["root_index" if "root_index" in document else "root"], 0)


def dump(arrays: Sequence[Array]) -> str:
    """A list of tensors."""
    nodes: list[dict[str, Any]] = [{"type": "ffi.Tensor", "data": _encoded(a)} for a in arrays]
    nodes.append({"type": "ffi.Array", "data": list(range(len(arrays)))})
    return json.dumps({"root_index": len(arrays), "nodes": nodes, "metadata": {}})


def _tensor(encoded: str) -> Array | None:
    content = base64.b64decode(encoded)
    try:
        magic, _, _, _, rank, kind, bits, lanes = _HEADER.unpack_from(content)
        *dims, _ = struct.unpack_from(f"<{rank + 1}q", content, _HEADER.size)
    except struct.error as error:
        raise ValueError(error) from None
    if magic != _MAGIC:
        raise ValueError("a tensor is damaged")
    if kind not in _KINDS or lanes != 1 or (bits % 8 and bits != 1):
        return None
    dtype = "?" if bits == 1 else f"<{_KINDS[kind]}{bits // 8}"
    return np.frombuffer(content, dtype, offset=_HEADER.size + 8 * (rank + 1)).reshape(dims)


def _encoded(array: Array) -> str:
    kind = next(code for code, letter in _KINDS.items() if letter == array.dtype.kind)
    header = _HEADER.pack(_MAGIC, 0, _CPU, 0, array.ndim, kind, 8 * array.itemsize, 1)
    sizes = struct.pack(f"<{array.ndim + 1}q", *array.shape, array.nbytes)
    return base64.b64encode(header + sizes + array.tobytes()).decode()
