"""Finding the parts of a ModelProto, in subgraphs and functions too."""

from collections.abc import Iterable, Iterator

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, TensorProto

Body = GraphProto | FunctionProto

STANDARD_DOMAINS = ("", "ai.onnx")
_NESTING = frozenset(
    {
        AttributeProto.TENSOR,
        AttributeProto.TENSORS,
        AttributeProto.GRAPH,
        AttributeProto.GRAPHS,
        AttributeProto.SPARSE_TENSOR,
        AttributeProto.SPARSE_TENSORS,
    }
)


def subgraphs(attribute: AttributeProto) -> Iterable[GraphProto]:
    if attribute.ref_attr_name:
        return ()
    return (attribute.g,) if attribute.type == AttributeProto.GRAPH else attribute.graphs


def bodies(model: ModelProto) -> Iterator[tuple[Body, list[AttributeProto]]]:
    """Every graph and function, with those of its own attributes that hold tensors or graphs."""
    pending: list[Body] = [*model.functions, model.graph]
    while pending:
        body = pending.pop()
        attributes = [a for node in body.node for a in node.attribute if a.type in _NESTING]
        if isinstance(body, FunctionProto):
            attributes += body.attribute_proto
        attributes = [attribute for attribute in attributes if not attribute.ref_attr_name]
        yield body, attributes
        pending += [graph for attribute in attributes for graph in subgraphs(attribute)]


def own_tensors(body: Body, attributes: list[AttributeProto]) -> Iterator[TensorProto]:
    if isinstance(body, GraphProto):
        yield from body.initializer
    for attribute in attributes:
        yield from (attribute.t,) if attribute.type == attribute.TENSOR else attribute.tensors


def tensors(model: ModelProto) -> Iterator[TensorProto]:
    for body, attributes in bodies(model):
        yield from own_tensors(body, attributes)
