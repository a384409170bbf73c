"""Parts of a graph that treat each row, a vector along the last axis, by itself."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import onnx_ir as ir

from foldry.graph.facts import NotKnown, Shape, is_literal, operand, operands, param, rank, shape
from foldry.graph.operators import ELEMENTWISE, LAYER_NORMS, kind
from foldry.graph.parameters import normalized_axes, reduced_axes
from foldry.graph.usage import uses
from foldry.rewriting import Builder, is_private, made_by

ROWWISE = ELEMENTWISE | LAYER_NORMS | {"MatMul", "ReduceMean"}
_MOST_NODES = 64
"""More than any layer has. A long chain must not be walked from each of its nodes."""


@dataclass(frozen=True)
class Rowwise:
    nodes: list[ir.Node]
    """In order. Only the result of the last is read elsewhere."""
    sources: list[ir.Value]
    """What they read from outside that differs from row to row."""

    @staticmethod
    def ending_in(root: ir.Node) -> "Rowwise":
        """All row-wise nodes that serve this one alone."""
        nodes, leading = [root], shape(root.outputs[0])[:-1]
        reads: Counter[ir.Value] = Counter()
        for node in nodes:
            for value in _varying(node, leading):
                reads[value] += 1
                maker = value.producer()
                enclosed = reads[value] == len(uses(value)) and not value.is_graph_output()
                fits = enclosed and len(nodes) < _MOST_NODES
                if fits and maker and maker.graph is root.graph and is_rowwise(maker):
                    nodes.append(maker)
        inside = {node.outputs[0] for node in nodes}
        return Rowwise(nodes[::-1], [value for value in reads if value not in inside])

    @property
    def weights(self) -> list[ir.Value]:
        return [operand(node, 1) for node in self.nodes if node.op_type == "MatMul"]

    @property
    def biased(self) -> dict[ir.Node, tuple[ir.Node, ir.Value]]:
        """For each Add of a bias to a product, the product and the bias."""
        return {
            node: (matmul, bias)
            for node in self.nodes
            if node.op_type == "Add"
            for value, bias in (operands(node), operands(node)[::-1])
            if (matmul := made_by(value, "MatMul")) and is_private(value)
            if value not in self.sources and shape(bias) == shape(value)[-1:]
        }

    def on_matrices(self, g: Builder, matrices: Sequence[ir.Value]) -> ir.Value:
        """The result for some rows, given a matrix of those rows for each source."""
        done, biased = dict(zip(self.sources, matrices, strict=True)), self.biased
        absorbed = {matmul for matmul, _ in biased.values()}
        for node in self.nodes:
            if node in biased:
                matmul, bias = biased[node]
                rows, weights = operands(matmul)
                done[node.outputs[0]] = g.op("Gemm", done[rows], weights, bias)
            elif node not in absorbed:
                inputs = [value and (done.get(value) or _as_row(g, value)) for value in node.inputs]
                done[node.outputs[0]] = _on_matrices(g, node, inputs)
        return done[self.nodes[-1].outputs[0]]


def is_rowwise(node: ir.Node) -> bool:
    if kind(node) not in ROWWISE or len(node.outputs) > 1:
        return False
    try:
        *leading, width = shape(node.outputs[0]) or (0,)
        varying = _varying(node, tuple(leading))
        shared = [value for value in operands(node) if value not in varying]
        if not all(isinstance(n, int) and n for n in (width, *(shape(v)[-1] for v in varying))):
            return False
        if node.op_type in ELEMENTWISE:
            return all(set(shape(value)[:-1]) <= {1} for value in shared)
        return varying == [operand(node, 0)] and _mixes_only_columns(node, len(leading))
    except NotKnown:
        return False


def _mixes_only_columns(node: ir.Node, last: int) -> bool:
    if node.op_type == "MatMul":
        return is_literal(operand(node, 1)) and rank(operand(node, 1)) == 2
    if node.op_type in LAYER_NORMS:
        return normalized_axes(node) == [last] and all(rank(v) == 1 for v in operands(node)[1:])
    return reduced_axes(node) == [last] and bool(param(node, "keepdims"))


def _varying(node: ir.Node, leading: Shape) -> list[ir.Value]:
    return [value for value in operands(node) if rank(value) and shape(value)[:-1] == leading]


def _as_row(g: Builder, shared: ir.Value) -> ir.Value:
    return g.reshape(shared, shape(shared)[-1:]) if rank(shared) > 2 else shared


def _on_matrices(g: Builder, node: ir.Node, inputs: Sequence[ir.Value | None]) -> ir.Value:
    if node.op_type == "ReduceMean":
        return g.op("ReduceMean", inputs[0], axes=[-1])
    return g.like(node, *inputs, **({"axis": -1} if node.op_type in LAYER_NORMS else {}))
