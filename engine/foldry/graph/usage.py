"""Who reads a value, asked in constant time.

`Value.uses()` copies them all, which is quadratic for a constant that thousands of nodes share.
"""

from collections.abc import Collection

import onnx_ir as ir
from onnx_ir._core import Usage


def uses(value: ir.Value) -> Collection[Usage]:
    """A view, which must not be held while a node that reads the value is made or changed."""
    return value._uses.keys()


def is_read(value: ir.Value) -> bool:
    return bool(value._uses) or value.is_graph_output()


def is_read_once(value: ir.Value) -> bool:
    return len(uses(value)) == 1 and not value.is_graph_output()


def times_read(node: ir.Node) -> int:
    """How often its results are operands or outputs."""
    return sum(len(uses(value)) + value.is_graph_output() for value in node.outputs)
