"""Runs a feed-forward network on a block of rows at a time, so that it stays in the cache."""

import onnx_ir as ir

from foldry.algebra import Int, bounds
from foldry.graph.facts import dtype, product, rank, shape, static
from foldry.rewriting import Builder, Phase, expect, is_private, rule, sizes
from foldry.rules.product.rowwise import ROWWISE, Rowwise, is_rowwise

_INTEGER_MAX_SINCE = 12
_BLOCK_ROWS = 256
"""Enough rows to spread the cost of reading the weights, and few enough to stay in the cache."""
_LEAST_WIDTH = 256


@rule("product.row-blocks", ROWWISE, phase=Phase.CHOOSE)
def row_blocks(node: ir.Node, g: Builder) -> ir.Value:
    """Compute layers that widen rows and narrow them again in a Loop over blocks of rows."""
    result = node.outputs[0]
    expect(node.graph is g.workspace.model.graph and g.opset >= _INTEGER_MAX_SINCE)
    expect(rank(result) > 2 and dtype(result) == ir.DataType.FLOAT and is_rowwise(node))
    expect(not (is_private(result) and is_rowwise(result.consumers()[0])))
    rows = product(shape(result)[:-1])
    expect(bounds(rows)[1] >= 2 * _BLOCK_ROWS)
    stack = Rowwise.ending_in(node)
    expect(len(stack.weights) > 1 and all(dtype(w) == ir.DataType.FLOAT for w in stack.weights))
    widest = max(static(shape(weights)[1]) for weights in stack.weights)
    expect(widest >= max(_LEAST_WIDTH, 2 * static(shape(result)[-1])))
    g.choose("blocks")
    matrices = [g.op("Reshape", value, [-1, shape(value)[-1]]) for value in stack.sources]
    return g.reshape(_in_blocks(g, stack, matrices, rows), shape(result))


def _in_blocks(g: Builder, stack: Rowwise, matrices: list[ir.Value], rows: Int) -> ir.Value:
    """A Loop over blocks of nearly equal size."""
    total = sizes.scalar(g, rows)
    count = g.op("Max", g.op("Div", total, _BLOCK_ROWS), 1)
    size = g.op(
        "Unsqueeze", g.op("Div", g.op("Add", total, g.op("Sub", count, 1)), count), axes=[0]
    )

    def step(index: ir.Value, going: ir.Value, done: ir.Value) -> list[ir.Value]:
        start = g.op("Mul", index, size)
        cut = {"starts": start, "ends": g.op("Add", start, size), "axes": [0]}
        blocks = [
            g.declare(g.op("Slice", matrix, **cut), dtype(matrix), [None, shape(matrix)[1]])
            for matrix in matrices
        ]
        return [going, g.op("SequenceInsert", done, stack.on_matrices(g, blocks))]

    body = g.loop_body(step, ir.SequenceType(ir.TensorType(ir.DataType.FLOAT)))
    loop = g.op("Loop", count, None, g.op("SequenceEmpty"), body=body)
    joined = g.op("ConcatFromSequence", loop, axis=0)
    return g.declare(joined, ir.DataType.FLOAT, [rows, shape(stack.nodes[-1].outputs[0])[-1]])
