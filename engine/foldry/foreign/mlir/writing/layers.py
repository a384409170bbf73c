"""Products, convolutions, pools and normalizations."""

from typing import Any

import onnx_ir as ir

from foldry.foreign.mlir.document import Value
from foldry.foreign.mlir.tensors import Tensor
from foldry.foreign.mlir.writing.emitter import Emitter, type_of, writes
from foldry.graph.facts import (
    constant,
    dtype,
    facts,
    is_constant,
    operand,
    operands,
    optional_operand,
    param,
    rank,
    shape,
    static_shape,
)
from foldry.graph.parameters import normalized_axes, pads_itself, windows
from foldry.graph.usage import is_read
from foldry.rewriting import made_by

writes("MatMul")(lambda e, node: e.same("matmul", node, node.inputs[1]))


def bias_after(product: ir.Node) -> ir.Node | None:
    """The Add that makes a product with a stored matrix one linear layer."""
    result = product.outputs[0]
    if not made_by(result, "MatMul") or result.is_graph_output() or len(result.uses()) != 1:
        return None
    [(total, position)], weight = result.uses(), operand(product, 1)
    if not made_by(total.outputs[0], "Add") or not is_constant(weight) or rank(weight) != 2:
        return None
    bias = operand(total, 1 - position)
    fits = is_constant(bias) and static_shape(bias) == static_shape(weight)[1:]
    is_float = dtype(weight).is_floating_point()
    return total if fits and is_float and len(facts(result).shape or ()) > 1 else None


def linear(e: Emitter, product: ir.Node, total: ir.Node) -> Value:
    [bias] = (value for value in total.inputs if value is not product.outputs[0])
    x, weight = operands(product)
    return e.op("linear", total.outputs[0], x, constant(weight).T, bias)


def _transposed(e: Emitter, matrix: ir.Value) -> Value:
    if is_constant(matrix):
        return e.operand(constant(matrix).T)
    element, dims = type_of(matrix)
    return e.op("t", Tensor(element, dims and dims[::-1]), matrix)


@writes("Gemm")
def gemm(e: Emitter, node: ir.Node) -> Value:
    result, bias = node.outputs[0], optional_operand(node, 2)
    alpha, beta, b = param(node, "alpha"), param(node, "beta"), operand(node, 1)
    a = _transposed(e, operand(node, 0)) if param(node, "transA") else node.inputs[0]
    per_column = bias is None or (beta == 1 and type_of(bias).dims == shape(result)[1:])
    if param(node, "transB") and alpha == 1 and per_column:
        return e.op("linear", result, a, b, bias)
    matrix = _transposed(e, b) if param(node, "transB") else b
    if bias is not None:
        return e.op("addmm", result, bias, a, matrix, beta, alpha)
    product = e.op("mm", result, a, matrix)
    return product if alpha == 1 else e.op("mul.Scalar", result, product, alpha)


def _slides_plainly(node: ir.Node) -> bool:
    return not pads_itself(node) and len(node.outputs) == 1 and not param(node, "output_shape")


def _pads_evenly(node: ir.Node) -> bool:
    return _slides_plainly(node) and all(w.before == w.after for w in windows(node))


def _settings(node: ir.Node, *names: str) -> list[list[Any]]:
    return [[getattr(window, name) for window in windows(node)] for name in names]


@writes("Conv", only=_slides_plainly)
@writes("ConvTranspose", only=_pads_evenly)
def convolution(e: Emitter, node: ir.Node) -> Value:
    x, slides = operand(node, 0), windows(node)
    strides, pads, dilations = _settings(node, "stride", "before", "dilation")
    padded: Value = x
    if not _pads_evenly(node):
        element, dims = type_of(x)
        assert dims is not None
        grown = [n and n + w.before + w.after for n, w in zip(dims[2:], slides, strict=True)]
        widths = [width for w in reversed(slides) for width in (w.before, w.after)]
        padded = e.op("constant_pad_nd", Tensor(element, (*dims[:2], *grown)), x, widths, 0.0)
        pads = [0] * len(slides)
    extra = param(node, "output_padding", [0] * len(slides))
    settings = strides, pads, dilations, node.op_type != "Conv", extra, param(node, "group")
    weights = node.inputs[1], optional_operand(node, 2)
    return e.op("convolution", node.outputs[0], padded, *weights, *settings)


def _is_plain_pool(node: ir.Node) -> bool:
    slides = windows(node)
    is_dense = node.op_type == "MaxPool" or all(w.dilation == 1 for w in slides)
    fits = all(isinstance(w.kernel, int) and 2 * w.before <= w.kernel for w in slides)
    return _pads_evenly(node) and is_dense and fits and len(slides) <= 3


@writes("MaxPool AveragePool", only=_is_plain_pool)
def pool(e: Emitter, node: ir.Node) -> Value:
    *window, dilations = _settings(node, "kernel", "stride", "before", "dilation")
    ceil, axes = bool(param(node, "ceil_mode")), len(dilations)
    if node.op_type == "MaxPool":
        return e.same(f"max_pool{axes}d", node, *window, dilations, ceil)
    counts_padding = bool(param(node, "count_include_pad"))
    return e.same(f"avg_pool{axes}d", node, *window, ceil, counts_padding, *[None] * (axes > 1))


@writes("GlobalAveragePool")
def global_pool(e: Emitter, node: ir.Node) -> Value:
    return e.same("mean.dim", node, list(range(2, rank(operand(node, 0)))), True, None)


@writes("BatchNormalization", only=lambda node: not any(map(is_read, node.outputs[1:])))
def batch_norm(e: Emitter, node: ir.Node) -> Value:
    settings = len(node.outputs) > 1, 1 - param(node, "momentum"), param(node, "epsilon"), False
    return e.same("batch_norm", node, *node.inputs[1:], *settings)


@writes("InstanceNormalization")
def instance_norm(e: Emitter, node: ir.Node) -> Value:
    settings = None, None, True, 0.1, param(node, "epsilon"), False
    return e.same("instance_norm", node, *node.inputs[1:], *settings)


def _normalized(node: ir.Node) -> list[int | None]:
    return list(type_of(operand(node, 0)).dims or ())[-len(normalized_axes(node)) :]


def _has_whole_weights(node: ir.Node) -> bool:
    fits = all(list(static_shape(value)) == _normalized(node) for value in operands(node)[1:])
    return fits and not any(map(is_read, node.outputs[1:]))


@writes("LayerNormalization", only=_has_whole_weights)
def layer_norm(e: Emitter, node: ir.Node) -> Value:
    weights = node.inputs[1], optional_operand(node, 2)
    return e.same("layer_norm", node, _normalized(node), *weights, param(node, "epsilon"), False)
