"""Element-wise operators, reductions and products."""

from functools import reduce
from typing import Any

import numpy as np
import onnx_ir as ir

from foldry.foreign.relax.lowering.table import LOWERINGS, lowers, scalar, stored
from foldry.foreign.relax.operators.arithmetic import BINARY, REDUCTIONS, UNARY
from foldry.foreign.relax.terms import call, dtype_name, need
from foldry.graph.facts import (
    constant,
    dtype,
    is_literal,
    operand,
    operands,
    optional_operand,
    param,
)
from foldry.graph.parameters import reduced_axes

_DIRECT = {onnx: relax for relax, onnx in (UNARY | BINARY).items()}
_DIRECT |= {"Relu": "nn.relu", "Where": "where", "MatMul": "matmul"}
_CHAINS = {"Max": "maximum", "Min": "minimum", "Sum": "add"}
_REDUCTIONS = {onnx: relax for relax, onnx in REDUCTIONS.items()}


@lowers(*_DIRECT)
def _direct(node: ir.Node, x: ir.Value) -> Any:
    given = operands(node)
    need(node.op_type != "Pow" or dtype(x) == dtype(given[1]), "Relax's power takes one type")
    return call(_DIRECT[node.op_type], *given)


@lowers(*_CHAINS)
def _chain(node: ir.Node, x: ir.Value) -> Any:
    return reduce(lambda a, b: call(_CHAINS[node.op_type], a, b), list[Any](operands(node)))


@lowers(*_REDUCTIONS)
def _reduction(node: ir.Node, x: ir.Value) -> Any:
    axes, keep = reduced_axes(node), bool(param(node, "keepdims"))
    return call(_REDUCTIONS[node.op_type], x, axis=axes, keepdims=keep) if axes else x


@lowers("ArgMax", "ArgMin")
def _position(node: ir.Node, x: ir.Value) -> Any:
    need(not param(node, "select_last_index"), "Relax finds the first of equal elements")
    keep = bool(param(node, "keepdims"))
    return call(node.op_type.lower(), x, axis=reduced_axes(node)[0], keepdims=keep)


@lowers("Mod")
def _remainder(node: ir.Node, x: ir.Value) -> Any:
    need(not param(node, "fmod"), "Foldry writes only floor_mod")
    return call("floor_mod", *operands(node))


@lowers("Gemm")
def _gemm(node: ir.Node, x: ir.Value) -> Any:
    def side(value: ir.Value, flag: str) -> Any:
        if not param(node, flag):
            return value
        return stored(constant(value).T) if is_literal(value) else call("permute_dims", value)

    def scaled(term: Any, factor: str) -> Any:
        number = param(node, factor)
        return term if number == 1 else call("multiply", term, scalar(number, x))

    y = scaled(call("matmul", side(x, "transA"), side(operand(node, 1), "transB")), "alpha")
    bias = optional_operand(node, 2)
    return y if bias is None else call("add", y, scaled(bias, "beta"))


LOWERINGS.update(
    Reciprocal=lambda _, x: call("divide", scalar(1, x), x),
    Cast=lambda node, x: call("astype", x, dtype=dtype_name(dtype(node.outputs[0]))),
    Clip=lambda node, x: call("clip", x, param(node, "min", -np.inf), param(node, "max", np.inf)),
    Einsum=lambda node, _: call("einsum", tuple(operands(node)), param(node, "equation")),
)
