"""Kinds of operators, and their schemas."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import onnx
import onnx_ir as ir


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


UNARY = _names(
    "Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Cast Ceil Celu Cos Cosh Elu Erf Exp Floor "
    "Gelu HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Log Mish Neg Not Reciprocal Relu "
    "Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu"
)
COMPARISONS = _names("Equal Greater GreaterOrEqual Less LessOrEqual")
BROADCASTING = COMPARISONS | _names(
    "Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Clip Div Max Mean Min Mod Mul Or Pow PRelu "
    "Sub Sum Where Xor"
)
ONE_WAY = _names("Clip PRelu")
"""Broadcasting operators whose other operands cannot widen the first."""
COMMUTATIVE = _names("Add And Equal Mul Or Xor")
ELEMENTWISE = UNARY | BROADCASTING
REDUCTIONS = _names(
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
    "ReduceSum ReduceSumSquare"
)
PRODUCTS = _names("Gemm MatMul")
LAYER_NORMS = _names("LayerNormalization RMSNormalization")
SOFTMAXES = _names("Hardmax LogSoftmax Softmax")
RESHAPES = _names("Flatten Reshape Squeeze Unsqueeze")
"""Operators that keep every element in its place in memory."""
_RANDOM = _names(
    "Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike"
)
SEALED_DOMAIN = "foldry.sealed"
"""Of functions that stand for another format's operators, which must stay whole."""
_GRAPH_ATTRIBUTES = (ir.AttributeType.GRAPH, ir.AttributeType.GRAPHS)


@dataclass(frozen=True)
class Signature:
    """An operator's schema at one opset, in a form that is quick to ask."""

    schema: onnx.defs.OpSchema
    inputs: dict[str, int]
    """The position of each input, by name."""
    input_types: tuple[str, ...]
    attributes: dict[str, ir.AttributeType]
    defaults: dict[str, Any]


@cache
def signature(op_type: str, opset: int, domain: str = "") -> Signature | None:
    """None where the opset does not have the operator."""
    try:
        schema = onnx.defs.get_schema(op_type, opset, domain)
    except onnx.defs.SchemaError:
        return None
    defaults = {
        name: ir.serde.deserialize_attribute(attribute.default_value).value
        for name, attribute in schema.attributes.items()
        if attribute.default_value.type
    }
    return Signature(
        schema,
        inputs={formal.name: position for position, formal in enumerate(schema.inputs)},
        input_types=tuple(formal.type_str for formal in schema.inputs),
        attributes={
            n: ir.AttributeType[str(a.type).split(".")[-1]] for n, a in schema.attributes.items()
        },
        defaults=defaults,
    )


def opset_of(node: ir.Node) -> int:
    assert node.version is not None, "nodes are stamped with their opset before rewriting"
    return node.version


def signature_of(node: ir.Node) -> Signature | None:
    return signature(node.op_type, node.version or 1, node.domain)


def kind(node: ir.Node) -> str:
    """The operator's name, qualified unless it is in the default domain."""
    return f"{node.domain}.{node.op_type}" if node.domain else node.op_type


def bodies(node: ir.Node) -> list[ir.Graph]:
    found: list[ir.Graph] = []
    for attribute in node.attributes.data.values():
        if attribute.type in _GRAPH_ATTRIBUTES and not attribute.is_ref():
            value = attribute.value
            found += [value] if isinstance(value, ir.Graph) else value
    return found


def is_random(node: ir.Node) -> bool:
    """Whether the operator itself may draw random numbers."""
    if node.op_type != "Dropout":
        return node.op_type in _RANDOM
    training = node.inputs[2] if len(node.inputs) > 2 else None
    if training is None:
        return False
    tensor = None if training.is_graph_input() else ir.convenience.get_const_tensor(training)
    return tensor is None or bool(tensor.numpy().any())


def is_pure(node: ir.Node) -> bool:
    """Whether the node is a known operator whose results depend on its operands alone."""
    if signature_of(node) is None or is_random(node):
        return False
    return all(is_pure(inner) for body in bodies(node) for inner in body)


def captures(node: ir.Node) -> list[ir.Value]:
    """The values of enclosing graphs that the node's bodies read."""
    found: dict[ir.Value, None] = {}
    for body in bodies(node):
        read = [value for inner in body for value in (*inner.inputs, *captures(inner))]
        found.update((v, None) for v in read if v is not None and v.graph is not body)
    return list(found)
