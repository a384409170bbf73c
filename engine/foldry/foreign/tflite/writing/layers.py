"""Products, convolutions and pools."""

import numpy as np
import onnx_ir as ir

from foldry.foreign.tflite.vocabulary import (
    CHANNELS_LAST,
    POOLS,
    SAME,
    VALID,
    inverted,
    same_padding,
)
from foldry.foreign.tflite.writing.draft import writable
from foldry.foreign.tflite.writing.layouts import Layouts, writes
from foldry.graph.facts import (
    constant,
    dtype,
    is_constant,
    is_literal,
    operand,
    optional_operand,
    param,
    rank,
    shape,
    static,
)
from foldry.graph.parameters import Window, pads_itself, windows


def _require_float(node: ir.Node) -> None:
    writable(dtype(node.outputs[0]) == ir.DataType.FLOAT, f"{node.op_type} must be in float32")


def _padding(node: ir.Node) -> int | None:
    """SAME or VALID, if either says what the node does."""
    _require_float(node)
    writable(len(windows(node)) == 2, "TFLite's windows have two axes")
    if pads_itself(node):
        writable(param(node, "auto_pad") == "SAME_UPPER", "SAME pads more at the end")
        return SAME
    if not any(window.before or window.after for window in windows(node)):
        return VALID

    def is_same(window: Window, extent: object) -> bool:
        known = 1 if window.stride == 1 else extent
        return isinstance(known, int) and (window.before, window.after) == same_padding(
            known, static(window.reach), window.stride
        )

    return SAME if all(map(is_same, windows(node), shape(operand(node, 0))[2:])) else None


@writes("Conv")
def convolution(node: ir.Node, w: Layouts) -> None:
    draft, padding, groups = w.draft, _padding(node), param(node, "group")
    image, weights, bias = operand(node, 0), operand(node, 1), optional_operand(node, 2)
    tensor, (rows, columns) = w.tensor(image, CHANNELS_LAST), windows(node)
    if padding is None:
        amounts = [(0, 0), (rows.before, rows.after), (columns.before, columns.after), (0, 0)]
        dims = [shape(image)[a] + sum(n) for a, n in zip(CHANNELS_LAST, amounts, strict=True)]
        inputs = [tensor, draft.integers(amounts)]
        tensor, padding = draft.add("PAD", inputs, [draft.like(tensor, dims)], "Pad"), VALID
    count, depth = map(static, shape(weights)[:2])
    fields = {
        "padding": padding,
        "strideH": rows.stride,
        "strideW": columns.stride,
        "dilationHFactor": rows.dilation,
        "dilationWFactor": columns.dilation,
    }
    if depth == 1 < groups:
        kind, options, order = "DEPTHWISE_CONV_2D", "DepthwiseConv2D", (1, 2, 3, 0)
        fields["depthMultiplier"] = count // groups
        version = 2 if rows.dilation * columns.dilation > 1 else 1
    else:
        kind, options, order, version = "CONV_2D", "Conv2D", CHANNELS_LAST, 6 if groups > 1 else 1
    shift = w.tensor(bias) if bias else draft.constant(np.zeros(count, np.float32))
    inputs, result = (
        [tensor, w.tensor(weights, order), shift],
        w.result(node.outputs[0], CHANNELS_LAST),
    )
    draft.add(kind, inputs, [result], options, version, **fields)


@writes(*POOLS.values())
def pool(node: ir.Node, w: Layouts) -> None:
    padding = _padding(node)
    rows, columns = windows(node)
    counts_padding = padding != VALID and param(node, "count_include_pad")
    writable(
        padding is not None and not counts_padding and not param(node, "ceil_mode"),
        "TFLite's pools pad only as SAME does",
    )
    writable(rows.dilation == columns.dilation == 1, "TFLite's pools have no dilation")
    writable(len(node.outputs) == 1, "TFLite's pools give no indices")
    w.draft.add(
        inverted(POOLS)[node.op_type],
        [w.tensor(operand(node, 0), CHANNELS_LAST)],
        [w.result(node.outputs[0], CHANNELS_LAST)],
        "Pool2D",
        padding=padding,
        strideH=rows.stride,
        strideW=columns.stride,
        filterHeight=rows.kernel,
        filterWidth=columns.kernel,
    )


@writes("Gemm", "MatMul")
def product(node: ir.Node, w: Layouts) -> None:
    _require_float(node)
    draft, result = w.draft, node.outputs[0]
    left, right, bias = operand(node, 0), operand(node, 1), optional_operand(node, 2)
    writable(param(node, "alpha", 1) == param(node, "beta", 1) == 1, "products take no scale")
    flips = [bool(param(node, name)) for name in ("transA", "transB")]
    if is_literal(right) and rank(right) == 2:
        keeps = rank(left) != 2
        # FULLY_CONNECTED makes rows of any shape by itself.
        rows = (
            w.tensor(left, (1, 0) if flips[0] else None) if keeps or flips[0] else w.elements(left)
        )
        inputs = [rows, w.tensor(right, None if flips[1] else (1, 0)), -1]
        if bias and is_constant(bias) and all(dim == 1 for dim in shape(bias)[:-1]):
            row = np.broadcast_to(constant(bias).ravel(), static(shape(result)[-1]))
            inputs[2], bias = draft.constant(row), None
        outputs, version = [w.result(result)], 5 if keeps else 1
        draft.add("FULLY_CONNECTED", inputs, outputs, "FullyConnected", version, keepNumDims=keeps)
    else:
        writable({rank(left), rank(right)} <= {2, 3, 4, 5}, "BATCH_MATMUL takes 2 to 5 axes")
        (a, adj_x), (b, adj_y) = _matrices(w, left, flips[0]), _matrices(w, right, flips[1])
        draft.add("BATCH_MATMUL", [a, b], [w.result(result)], "BatchMatMul", adjX=adj_x, adjY=adj_y)
    if bias:
        draft.add("ADD", [w.tensor(result), w.tensor(bias)], [w.result(result)], "Add")


def _matrices(w: Layouts, value: ir.Value, flipped: bool) -> tuple[int, bool]:
    """An operand's tensor, and whether the product has to transpose its matrices."""
    *batch, rows, columns = range(rank(value))
    if w.view(value).order == [*batch, columns, rows]:
        return w.tensor(value, [*batch, columns, rows]), not flipped
    return w.tensor(value), flipped
