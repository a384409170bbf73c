"""The size of a module of loops."""

import math
from collections import Counter
from collections.abc import Iterator

from foldry.loops.arithmetic import numpy_type
from foldry.loops.ir import Axis, Block, Const, Expr, For, If, Let, Load, Module, Node, Op, Store
from foldry.loops.operators import CHOICES, FLOATS
from foldry.loops.traversal import allocated, read, walk
from foldry_schemas.report import ModelSummary, Savings


def summarize(module: Module) -> ModelSummary:
    nodes = list(walk(module.functions))
    elements = {
        buffer: math.prod(
            int(size.value) if isinstance(size, Const) else 0 for size in buffer.shape
        )
        for buffer in allocated(module.functions)
    }
    return ModelSummary(
        format="tvmscript",
        nodes=sum(isinstance(node, Store) for node in nodes),
        operators=dict(Counter(node.op for node in nodes if isinstance(node, Op)).most_common()),
        index_operations=sum(_operations(index) for node in nodes for index in _indices(node)),
        buffers=sum(count != 1 for count in elements.values()),
        buffer_bytes=sum(count * numpy_type(b.dtype).itemsize for b, count in elements.items()),
    )


def savings(before: ModelSummary, after: ModelSummary) -> Savings:
    return Savings(
        **{name: getattr(before, name) - getattr(after, name) for name in Savings.model_fields}
    )


def _indices(node: Node) -> Iterator[Expr]:
    match node:
        case Load() | Store():
            yield from node.indices
        case Axis() | Let() if node.value.dtype not in FLOATS:
            yield node.value
        case For():
            yield from (node.start, node.extent)
        case If():
            yield node.condition
        case Block() if node.predicate is not None:
            yield node.predicate
        case Op() if node.op in CHOICES and not read(node.args[0]):
            yield node.args[0]


def _operations(index: Expr) -> int:
    """Those in the indices of a load are counted with that load."""
    return (index.op != "cast") + sum(map(_operations, index.args)) if isinstance(index, Op) else 0
