"""Along which axes an operator works position by position.

Position `i` of such an axis of the result depends only on position `i` of one axis of each
operand, or on an operand that does not have the axis at all.
"""

from collections.abc import Callable

import onnx_ir as ir

from foldry.graph.facts import (
    NotKnown,
    axis_of,
    is_constant,
    operand,
    operands,
    param,
    product,
    rank,
    shape,
)
from foldry.graph.operators import ELEMENTWISE, LAYER_NORMS, REDUCTIONS, RESHAPES, SOFTMAXES, kind
from foldry.graph.parameters import (
    cuts,
    normalized_axes,
    padding,
    permutation,
    reduced_axes,
    windows,
)

Flow = dict[int, int]
"""For each operand that has the axis, by its position: where it has it."""
_Tracer = Callable[[ir.Node, int], Flow]
_TRACERS: dict[str, _Tracer] = {}


def flow(node: ir.Node, axis: int) -> Flow:
    """Where an axis of the node's results comes from. Raises `NotKnown` if positions mix.

    An operand whose extent is another symbol than the result's may still be broadcast.
    """
    if (tracer := _TRACERS.get(kind(node))) is None:
        raise NotKnown
    if len(node.outputs) > 1 and node.op_type != "Split":
        raise NotKnown
    return tracer(node, axis)


def _traces(*op_types: str) -> Callable[[_Tracer], _Tracer]:
    def register(tracer: _Tracer) -> _Tracer:
        _TRACERS.update(dict.fromkeys(op_types, tracer))
        return tracer

    return register


def _only_if(condition: object, found: Flow) -> Flow:
    if not condition:
        raise NotKnown
    return found


def _broadcast(node: ir.Node, axis: int, positions: tuple[int, ...] | None = None) -> Flow:
    result = shape(node.outputs[0])
    found = {}
    for position, value in enumerate(node.inputs):
        if value is not None and (positions is None or position in positions):
            own = axis - len(result) + rank(value)
            if own >= 0 and (shape(value)[own] != 1 or result[axis] == 1):
                found[position] = own
    return found


_traces(*ELEMENTWISE)(_broadcast)


@_traces("Expand")
def _expand(node: ir.Node, axis: int) -> Flow:
    return _broadcast(node, axis, (0,))


@_traces("MatMul", "MatMulInteger")
def _matmul(node: ir.Node, axis: int) -> Flow:
    left, right, *zero_points = operands(node)
    from_end = axis - rank(node.outputs[0])
    _only_if(rank(left) > 1 and (not zero_points or rank(zero_points[0]) == 0), {})
    if rank(right) == 1:
        return {0: axis}
    if from_end == -1:
        return _only_if(len(zero_points) < 2, {1: rank(right) - 1})
    return {0: rank(left) - 2} if from_end == -2 else _broadcast(node, axis, (0, 1))


@_traces("Gemm")
def _gemm(node: ir.Node, axis: int) -> Flow:
    transposed = bool(param(node, "transB" if axis else "transA"))
    return {axis: axis ^ transposed, **_broadcast(node, axis, (2,))}


@_traces(*SOFTMAXES, *LAYER_NORMS)
def _normalization(node: ir.Node, axis: int) -> Flow:
    return _only_if(axis not in normalized_axes(node), _broadcast(node, axis))


@_traces("BatchNormalization")
def _batch_norm(node: ir.Node, axis: int) -> Flow:
    per_channel = not param(node, "training_mode") and param(node, "spatial", 1)
    return _only_if(per_channel and axis != 1, {0: axis})


@_traces("QuantizeLinear", "DequantizeLinear")
def _quantization(node: ir.Node, axis: int) -> Flow:
    return _only_if(rank(operand(node, 1)) == 0, {0: axis})


@_traces(*REDUCTIONS, "ArgMax", "ArgMin")
def _reduction(node: ir.Node, axis: int) -> Flow:
    gone = reduced_axes(node)
    if param(node, "keepdims"):
        return _only_if(axis not in gone, {0: axis})
    return {0: [own for own in range(rank(operand(node, 0))) if own not in gone][axis]}


@_traces("Transpose")
def _transpose(node: ir.Node, axis: int) -> Flow:
    return {0: permutation(node)[axis]}


@_traces(*RESHAPES)
def _reshape(node: ir.Node, axis: int) -> Flow:
    before, after = shape(operand(node, 0)), shape(node.outputs[0])
    _only_if(0 not in before, {})  # After a zero, all products are equal.
    for own, dim in enumerate(before):
        if dim == after[axis] and product(before[:own]) == product(after[:axis]):
            return {0: own}
    raise NotKnown


@_traces("Concat", "Split")
def _join_or_split(node: ir.Node, axis: int) -> Flow:
    count = len(node.inputs) if node.op_type == "Concat" else 1
    return _only_if(axis != axis_of(node, rank(node.outputs[0])), dict.fromkeys(range(count), axis))


@_traces("Slice")
def _slice(node: ir.Node, axis: int) -> Flow:
    return _only_if(axis not in cuts(node), {0: axis})


@_traces("Pad")
def _pad(node: ir.Node, axis: int) -> Flow:
    return _only_if(padding(node)[axis] == (0, 0), {0: axis})


@_traces("Gather")
def _gather(node: ir.Node, axis: int) -> Flow:
    data, indices = operands(node)
    first = axis_of(node, rank(data))
    if first <= axis < first + rank(indices):
        return {1: axis - first}
    return {0: axis if axis < first else axis - rank(indices) + 1}


@_traces("Conv")
def _conv(node: ir.Node, axis: int) -> Flow:
    if axis == 1:
        filters = dict.fromkeys(range(1, len(operands(node))), 0)
        return _only_if(param(node, "group") == 1 and is_constant(operand(node, 1)), filters)
    if axis > 1:
        window = windows(node)[axis - 2]
        _only_if((window.kernel, window.stride, window.before, window.after) == (1, 1, 0, 0), {})
    return {0: axis}


@_traces("AveragePool", "GlobalAveragePool", "GlobalMaxPool", "LpPool", "MaxPool")
def _pool(node: ir.Node, axis: int) -> Flow:
    return _only_if(axis < 2, {0: axis})


@_traces("ConvTranspose", "GroupNormalization", "InstanceNormalization")
def _per_sample(node: ir.Node, axis: int) -> Flow:
    return _only_if(axis == 0, {0: 0})
