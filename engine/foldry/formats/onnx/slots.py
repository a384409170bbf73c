"""The places in an IR model that hold tensors."""

from collections.abc import Callable, Iterator, MutableMapping
from functools import partial

import onnx_ir as ir

Replace = Callable[[ir.TensorProtocol], ir.TensorProtocol]
Undo = Callable[[], None]


def replace_tensors(model: ir.Model, replace: Replace) -> list[Undo]:
    """Put `replace(tensor)` in the place of every tensor, always in the same order."""
    undo = list(_in_graph(model.graph, replace))
    for function in model.functions.values():
        undo += _in_attributes(function.attributes, replace)
        undo += _in_graph(function.graph, replace)
    return undo


def _in_graph(graph: ir.Graph, replace: Replace) -> Iterator[Undo]:
    for value in graph.initializers.values():
        if (old := value.const_value) is not None and (new := replace(old)) is not old:
            value.const_value = new
            yield partial(setattr, value, "const_value", old)
    for node in graph:
        if node.attributes:
            yield from _in_attributes(node.attributes, replace)


def _in_attributes(attributes: MutableMapping[str, ir.Attr], replace: Replace) -> Iterator[Undo]:
    for name, old in list(attributes.items()):
        if old.value is None:
            continue
        match old.type:
            case ir.AttributeType.GRAPH:
                yield from _in_graph(old.value, replace)
                continue
            case ir.AttributeType.GRAPHS:
                for graph in old.value:
                    yield from _in_graph(graph, replace)
                continue
            case ir.AttributeType.TENSOR:
                new: object = replace(old.value)
            case ir.AttributeType.TENSORS:
                new = [replace(tensor) for tensor in old.value]
            case _:
                continue
        if new is not old.value:
            # Cloned models share their attributes, so the attribute itself must not change.
            attributes[name] = ir.Attr(name, old.type, new, doc_string=old.doc_string)
            yield partial(attributes.__setitem__, name, old)
