"""Operators on single elements, and reductions."""

from functools import partial, reduce

import numpy as np
import onnx_ir as ir

from foldry.foreign.tflite.reading.operands import Operands, reads
from foldry.foreign.tflite.vocabulary import BROADCASTING, CLAMPS, REDUCTIONS, UNARY
from foldry.foreign.translation import known

_FORMULAS = (
    "ADD_N", "CAST", "GELU", "LEAKY_RELU", "NOT_EQUAL", "RSQRT", "SQUARE", "SQUARED_DIFFERENCE",
)  # fmt: skip


def _formula(x: Operands, given: list[ir.Value]) -> ir.Value:
    match x.source.kind:
        case "ADD_N":
            return reduce(partial(x.op, "Add"), given)
        case "CAST":
            return x.op("Cast", *given, to=x.dtype)
        case "GELU":
            return x.op("Gelu", *given, approximate="tanh" if x.option("approximate") else "none")
        case "LEAKY_RELU":
            return x.op("LeakyRelu", *given, alpha=float(x.option("alpha")))
        case "NOT_EQUAL":
            return x.op("Not", x.op("Equal", *given))
        case "RSQRT":
            return x.op("Reciprocal", x.op("Sqrt", *given))
    base = given[0] if x.source.kind == "SQUARE" else x.op("Sub", *given)
    return x.op("Mul", base, base)


@reads(*UNARY, *BROADCASTING, *CLAMPS, *_FORMULAS)
def elementwise(x: Operands) -> ir.Value:
    kind, positions = x.source.kind, range(len(x.source.inputs))
    as_image = x.adjoins_a_layer() and all(x.rank(n) <= 4 for n in positions)
    given = [x.image(n) if as_image and x.rank(n) else x[n] for n in positions]
    if kind in CLAMPS:
        result = x.clamped(given[0], kind)
    elif kind in _FORMULAS:
        result = _formula(x, given)
    else:
        result = x.activated(x.op((UNARY | BROADCASTING)[kind], *given))
    return x.channels_last(result) if as_image else result


@reads("QUANTIZE", "DEQUANTIZE", sealed=True)
def requantize(x: Operands) -> ir.Value:
    if not x.wired:
        return x.t.constant(x.array(0).astype(x.dtype.numpy()))
    return x.op("Cast", x[0], to=x.dtype)


@reads("SELECT")
def select(x: Operands) -> ir.Value:
    """A vector of conditions chooses along the first axis."""
    by_row = x.rank(0) == 1 < x.rank(1)
    condition = x.op("Unsqueeze", x[0], list(range(1, x.rank(1)))) if by_row else x[0]
    return x.op("Where", condition, x[1], x[2])


@reads("FLOOR_DIV", "FLOOR_MOD", sealed=True)
def floored(x: Operands) -> ir.Value:
    a, b = x.all()
    if x.dtype.is_integer():
        rest = x.op("Mod", a, b)
        return rest if x.source.kind == "FLOOR_MOD" else x.op("Div", x.op("Sub", a, rest), b)
    if x.source.kind == "FLOOR_DIV":
        return x.op("Floor", x.op("Div", a, b))
    rest = x.op("Mod", a, b, fmod=1)
    opposed = x.op("Less", x.op("Mul", x.op("Sign", rest), x.op("Sign", b)), x.number(0))
    return x.op("Where", opposed, x.op("Add", rest, b), rest)


@reads("ZEROS_LIKE")
def zeros_like(x: Operands) -> ir.Value:
    return x.op("Expand", x.number(0), x.op("Shape", x[0]))


def _reduced(x: Operands, op_type: str, value: ir.Value) -> ir.Value:
    axes = sorted({axis % x.rank() for axis in x.integers(1)})
    known(axes)
    return x.op(op_type, value, axes, keepdims=int(x.option("keepDims")))


@reads(*REDUCTIONS)
def reduction(x: Operands) -> ir.Value:
    return _reduced(x, REDUCTIONS[x.source.kind], x[0])


@reads("REDUCE_ANY", "REDUCE_ALL", sealed=True)
def logical_reduction(x: Operands) -> ir.Value:
    op_type = "ReduceMax" if x.source.kind == "REDUCE_ANY" else "ReduceMin"
    counted = _reduced(x, op_type, x.op("Cast", x[0], to=ir.DataType.INT32))
    return x.op("Greater", counted, np.int32(0))


@reads("ARG_MAX", "ARG_MIN", sealed=True)
def position_of_extreme(x: Operands) -> ir.Value:
    op_type = "ArgMax" if x.source.kind == "ARG_MAX" else "ArgMin"
    return x.op("Cast", x.op(op_type, x[0], axis=x.integers(1)[0], keepdims=0), to=x.dtype)


@reads("CUMSUM", sealed=True)
def cumulative_sum(x: Operands) -> ir.Value:
    flags = {name: int(x.option(name)) for name in ("exclusive", "reverse")}
    return x.op("CumSum", x[0], np.int64(x.integers(1)[0]), **flags)


@reads("SOFTMAX")
def softmax(x: Operands) -> ir.Value:
    beta = x.option("beta")
    return x.op("Softmax", x[0] if beta == 1 else x.op("Mul", x[0], x.number(beta)), axis=-1)


@reads("LOG_SOFTMAX")
def log_softmax(x: Operands) -> ir.Value:
    return x.op("LogSoftmax", x[0], axis=-1)


@reads("L2_NORMALIZATION", sealed=True)
def l2_normalization(x: Operands) -> ir.Value:
    value = x[0]
    length = x.op("Max", x.op("ReduceL2", value, [-1]), x.number(1e-6))
    return x.activated(x.op("Div", value, length))


@reads("TOPK_V2", sealed=True)
def largest(x: Operands) -> list[ir.Value]:
    values, positions = x.t.multi_op("TopK", 2, x[0], x.op("Reshape", x.indices(1), [1]))
    return [values, x.op("Cast", positions, to=x.source.outputs[1].dtype)]
