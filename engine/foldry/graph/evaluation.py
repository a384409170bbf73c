"""Computes one node on given arrays, as ONNX Runtime would.

NumPy does it where the two agree bit for bit, which spares most jobs loading the runtime.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from foldry.graph.facts import NotKnown, axis_of, operands, param, static, static_shape
from foldry.graph.operators import RESHAPES, captures, kind
from foldry.graph.parameters import cuts, permutation
from foldry.weights import Array

_IEEE: dict[str, Callable[..., Array]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Neg": np.negative,
    "Abs": np.abs,
    "Sqrt": np.sqrt,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Round": np.rint,
}
_EXACT: dict[str, Callable[..., Array]] = {
    "Equal": np.equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Not": np.logical_not,
    "And": np.logical_and,
    "Or": np.logical_or,
}
_BFLOAT16 = ir.DataType.BFLOAT16.numpy()


def evaluate(node: ir.Node, known: Mapping[ir.Value, Any], opsets: Mapping[str, int]) -> list[Any]:
    """The node's results, one for each output. Raises `NotKnown` if it cannot be run."""
    arrays = [known[value] for value in operands(node)]
    if kind(node) in ("Div", "Mod") and _division_traps(*arrays):
        raise NotKnown
    if all(isinstance(array, np.ndarray) and _is_numeric(array.dtype) for array in arrays):
        try:
            with np.errstate(all="ignore"):
                return [np.asarray(_with_numpy(node, arrays))]
        except (NotKnown, IndexError, ValueError):
            pass
    return evaluate_together([node], known, opsets)


def _is_numeric(element: np.dtype[Any]) -> bool:
    return element.kind in "biuf" or element == _BFLOAT16


def _division_traps(dividend: Array, divisor: Array) -> bool:
    """Whether the processor would end the whole process, over a branch that may never run."""
    if divisor.dtype.kind not in "iu":
        return False
    overflows = (divisor == -1).any() and (dividend == np.iinfo(dividend.dtype).min).any()
    return bool(overflows or (divisor == 0).any())


def _with_numpy(node: ir.Node, arrays: list[Array]) -> Array:
    name, result = kind(node), node.outputs[0]
    if name in _EXACT:
        return _EXACT[name](*arrays)
    if name in _IEEE and arrays[0].dtype in (np.float32, np.float64):
        return _IEEE[name](*arrays)
    if name == "Cast" and _casts_alike(
        arrays[0].dtype, to := ir.DataType(param(node, "to")).numpy()
    ):
        return arrays[0].astype(to)
    if name in RESHAPES:
        return arrays[0].reshape(static_shape(result))
    return _moved(node, arrays)


def _casts_alike(source: np.dtype[Any], to: np.dtype[Any]) -> bool:
    """Out of range, a float has no defined integer; and the runtime rounds twice to float16."""
    if to in (np.float16, _BFLOAT16):
        return source == np.float32
    return to in (np.float32, np.float64, np.bool_) or (source.kind in "biu" and to.kind in "iu")


def _moved(node: ir.Node, arrays: list[Array]) -> Array:
    match kind(node), arrays:
        case "Transpose", [data]:
            return data.transpose(permutation(node))
        case "Where", [_, if_true, _] if not np.signbit(if_true[if_true == 0]).any():
            return np.asarray(np.where(*arrays))  # The runtime would turn that -0 into +0.
        case "Concat", _:
            return np.concatenate(arrays, axis_of(node, arrays[0].ndim))
        case "Gather", [data, indices]:
            return data.take(indices, axis_of(node, data.ndim))
        case "Expand", [data, extents]:
            return np.broadcast_to(data, np.broadcast_shapes(data.shape, tuple(extents))).copy()
        case "Range", [start, limit, step] if start.dtype.kind == "i" and step:
            return np.arange(start.item(), limit.item(), step.item(), dtype=start.dtype)
        case "Slice", [data, *_]:
            for axis, cut in cuts(node).items():
                first, count = map(static, cut.resolve(data.shape[axis]))
                data = data.take(first + cut.step * np.arange(count), axis)
            return data
    raise NotKnown


def evaluate_together(
    nodes: Sequence[ir.Node], known: Mapping[ir.Value, Any], opsets: Mapping[str, int]
) -> list[Any]:
    """The last node's results, from one run of them all in the runtime.

    No integer division may be among them: `evaluate` sees whether one would end the process.
    """
    from foldry import runtime

    node = nodes[-1]
    read = [v for each in nodes for v in (*operands(each), *captures(each)) if v in known]
    names = [value.name for value in node.outputs if value.name]
    try:
        feeds = {str(value.name): _as_text(known[value]) for value in read}
        graph = onnx.helper.make_graph(
            [ir.serde.serialize_node(each) for each in nodes],
            "constant",
            [_declaration(name, data) for name, data in feeds.items()],
            [onnx.helper.make_empty_tensor_value_info(name) for name in names],
        )
        imports = [onnx.helper.make_opsetid(domain, opsets[domain]) for domain in opsets]
        model = onnx.helper.make_model(graph, opset_imports=imports, ir_version=10)
        session = runtime.open_session(model.SerializeToString(), optimized=False)
        results = dict(zip(names, runtime.bind(session, feeds)(), strict=True))
    except Exception as error:  # The runtime's errors share no narrower base.
        raise NotKnown from error
    return [results.get(str(value.name)) for value in node.outputs]


def _as_text(data: Any) -> Any:
    """Strings are stored as bytes, of which the runtime would take the `repr`."""
    if not isinstance(data, np.ndarray) or data.dtype.kind not in "OS":
        return data
    texts = [item.decode() if isinstance(item, bytes) else item for item in data.flat]
    return np.array(texts, object).reshape(data.shape)


def _declaration(name: str, data: Any) -> onnx.ValueInfoProto:
    if isinstance(data, list):
        element = onnx.helper.np_dtype_to_tensor_dtype(data[0].dtype)
        return onnx.helper.make_tensor_sequence_value_info(name, element, None)
    element = onnx.helper.np_dtype_to_tensor_dtype(data.dtype)
    return onnx.helper.make_tensor_value_info(name, element, data.shape)
