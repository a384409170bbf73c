"""Convolutions, pooling, normalizations and activations."""

from typing import Any

import numpy as np
import onnx_ir as ir

from foldry.foreign.relax.lowering.table import LOWERINGS, lowers, reshaped, stored
from foldry.foreign.relax.terms import call, need
from foldry.graph.facts import (
    dtype,
    operand,
    operands,
    optional_operand,
    param,
    rank,
    shape,
    static,
    static_shape,
)
from foldry.graph.parameters import normalized_axes, pads_itself, windows


def _window(node: ir.Node) -> dict[str, Any]:
    need(not pads_itself(node), "Relax has no automatic padding")
    count = len(windows(node))
    return {
        "strides": param(node, "strides") or [1] * count,
        "padding": param(node, "pads") or [0] * 2 * count,
        "dilation": param(node, "dilations") or [1] * count,
    }


@lowers("Conv", "ConvTranspose")
def _conv(node: ir.Node, x: ir.Value) -> Any:
    count, window = rank(x) - 2, _window(node)
    name = f"nn.conv{count}d"
    if node.op_type == "ConvTranspose":
        name += "_transpose"
        window["output_padding"] = param(node, "output_padding") or [0] * count
    y = call(name, x, operand(node, 1), **window, groups=param(node, "group"))
    if (bias := optional_operand(node, 2)) is None:
        return y
    return call("add", y, reshaped(bias, [*static_shape(bias), *[1] * count]))


@lowers("AveragePool", "MaxPool")
def _pool(node: ir.Node, x: ir.Value) -> Any:
    need(len(node.outputs) == 1, "Relax's pooling gives no indices")
    name = f"nn.{'max' if node.op_type == 'MaxPool' else 'avg'}_pool{rank(x) - 2}d"
    flags = {flag: bool(param(node, flag)) for flag in ("ceil_mode", "count_include_pad")}
    return call(name, x, pool_size=param(node, "kernel_shape"), **_window(node), **flags)


@lowers("BatchNormalization")
def _batch_norm(node: ir.Node, x: ir.Value) -> Any:
    training = bool(param(node, "training_mode"))
    epsilon, momentum = (float(str(np.float32(param(node, n)))) for n in ("epsilon", "momentum"))
    flags = {"epsilon": epsilon, "momentum": round(1 - momentum, 8), "training": training}
    made = call("nn.batch_norm", *operands(node), axis=1, **flags)
    made.result = tuple(node.outputs)
    return made


@lowers("LayerNormalization")
def _layer_norm(node: ir.Node, x: ir.Value) -> Any:
    axes, gamma = normalized_axes(node), operand(node, 1)
    dims = tuple(static(shape(x)[axis]) for axis in axes)
    beta = optional_operand(node, 2) or stored(np.zeros(dims, dtype(x).numpy()))
    need(len(node.outputs) == 1, "Relax's layer_norm gives no statistics")
    need(shape(gamma) == shape(beta) == dims, "Relax's layer_norm does not broadcast")
    return call("nn.layer_norm", x, gamma, beta, axes=axes, epsilon=param(node, "epsilon"))


@lowers("Gelu")
def _gelu(node: ir.Node, x: ir.Value) -> Any:
    return call("nn.gelu_tanh" if param(node, "approximate") == "tanh" else "nn.gelu", x)


LOWERINGS.update(
    Softmax=lambda node, x: call("nn.softmax", x, axis=param(node, "axis")),
    LogSoftmax=lambda node, x: call("nn.log_softmax", x, axis=param(node, "axis")),
    LeakyRelu=lambda node, x: call("nn.leakyrelu", x, alpha=param(node, "alpha")),
    GlobalAveragePool=lambda _, x: call("mean", x, axis=[*range(2, rank(x))], keepdims=True),
)
