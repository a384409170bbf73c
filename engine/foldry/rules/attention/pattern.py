"""softmax(adjust(queries @ keys)) @ values, however it is scaled, masked and guarded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import onnx_ir as ir

from foldry.graph.facts import operand, operands, rank, scalar, shape
from foldry.graph.parameters import normalized_axes, permutation
from foldry.graph.usage import is_read_once, uses
from foldry.rewriting import Builder, NoMatch, expect, is_private, made_by, reader

_ADJUSTMENTS = ("Add", "Sub", "Mul", "Div", "Where", "Max", "Min", "Clip", "Cast", "Tanh", "Sum")
_MOST_STEPS = 8


@dataclass(frozen=True)
class Step:
    """An element-wise operator on the way, and which of its operands the scores are."""

    node: ir.Node
    position: int

    @property
    def others(self) -> list[ir.Value]:
        return [v for i, v in enumerate(self.node.inputs) if v is not None and i != self.position]


@dataclass(frozen=True)
class Attention:
    """Nothing outside reads any value between `product` and `mix`."""

    product: ir.Node
    adjustments: list[Step]
    """From the product to the Softmax: scales, biases, masks and caps."""
    softmax: ir.Node
    afterwards: list[ir.Node]
    """From the Softmax to the mix: casts, the NaN guard, and factors. All keep a zero at zero."""
    mix: ir.Node

    @property
    def queries(self) -> ir.Value:
        return operand(self.product, 0)

    @property
    def keys(self) -> ir.Value:
        """Transposed: the tokens are on the last axis."""
        return operand(self.product, 1)

    @property
    def values(self) -> ir.Value:
        return operand(self.mix, 1)

    @property
    def nodes(self) -> list[ir.Node]:
        steps = [step.node for step in self.adjustments]
        return [self.product, *steps, self.softmax, *self.afterwards, self.mix]

    @property
    def sides(self) -> list[ir.Value]:
        """The masks, biases and factors, but for numbers that broadcast to any rank."""
        inside = {node.outputs[0] for node in self.nodes}
        read = dict.fromkeys(value for node in self.nodes[1:-1] for value in operands(node))
        return [value for value in read if value not in inside and shape(value) not in ((), (1,))]

    def weights_from(
        self, g: Builder, product: ir.Value, sides: Mapping[ir.Value, ir.Value]
    ) -> ir.Value:
        """Everything between the two products again, on other operands."""
        own = {**sides, self.product.outputs[0]: product}
        for node in self.nodes[1:-1]:
            inputs = [None if value is None else own.get(value, value) for value in node.inputs]
            changes = {"axis": rank(product) - 1} if node is self.softmax else {}
            own[node.outputs[0]] = g.like(node, *inputs, **changes)
        return own[operand(self.mix, 0)]


def with_rank(g: Builder, value: ir.Value, dimensions: int) -> ir.Value:
    missing = dimensions - rank(value)
    return g.op("Unsqueeze", value, axes=list(range(missing))) if missing else value


def attention_at(softmax: ir.Node) -> Attention:
    scores = operand(softmax, 0)
    expect(normalized_axes(softmax) == [rank(scores) - 1])
    product, adjustments = _back_to_product(scores, _MOST_STEPS)
    afterwards, weights = [], softmax.outputs[0]
    while guard := nan_guard(weights) or _factor(weights):
        afterwards += guard
        weights = guard[-1].outputs[0]
    mix = reader(weights, "MatMul")
    expect(mix.inputs[0] is weights is not mix.inputs[1] and shape(weights) == shape(scores))
    expect(all(rank(value) > 1 for value in (*operands(product), *operands(mix))))
    return Attention(product, adjustments, softmax, afterwards, mix)


def _back_to_product(scores: ir.Value, steps: int) -> tuple[ir.Node, list[Step]]:
    expect(is_private(scores) and is_read_once(scores))
    if product := made_by(scores, "MatMul"):
        return product, []
    node = made_by(scores, *_ADJUSTMENTS)
    if node is not None and steps:
        first_only = node.op_type in ("Sub", "Div", "Clip")
        for position, value in enumerate(node.inputs[:1] if first_only else node.inputs):
            if value is not None and (node.op_type, position) != ("Where", 0):
                try:
                    product, earlier = _back_to_product(value, steps - 1)
                except NoMatch:
                    continue
                return product, [*earlier, Step(node, position)]
    raise NoMatch


def nan_guard(weights: ir.Value) -> list[ir.Node]:
    """Where(IsNaN(weights), fill, weights), which PyTorch writes for rows that are all masked."""
    readers = {node.op_type: node for node in weights.consumers() if not node.domain}
    if weights.is_graph_output() or len(uses(weights)) != 2 or readers.keys() != {"IsNaN", "Where"}:
        return []
    test, choice = readers["IsNaN"], readers["Where"]
    tested = choice.inputs[0] is test.outputs[0] and is_private(test.outputs[0])
    return [test, choice] if tested and scalar(choice.inputs[1]) == 0 else []


def _factor(weights: ir.Value) -> list[ir.Node]:
    """A Cast, a product with a mask, or a Where that clears weights."""
    if not (is_private(weights) and is_read_once(weights)):
        return []
    [node] = weights.consumers()
    clears = node.op_type == "Where" and 0 in map(scalar, node.inputs[1:])
    return [node] if not node.domain and (clears or node.op_type in ("Cast", "Mul")) else []


def transposed(g: Builder, value: ir.Value, perm: Sequence[int]) -> ir.Value:
    """In one step from before any Transpose, as a variant is timed before it is folded."""
    if (earlier := made_by(value, "Transpose")) is None:
        return g.transpose(value, perm)
    return g.transpose(operand(earlier, 0), [permutation(earlier)[axis] for axis in perm])
