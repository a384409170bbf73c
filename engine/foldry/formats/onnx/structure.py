"""Checking what the passes take for granted: names, data flow, attributes and opsets."""

import graphlib
from collections import ChainMap
from collections.abc import Iterable

import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto

from foldry.formats.errors import UnreadableError, malformed
from foldry.formats.onnx.walk import STANDARD_DOMAINS, Body, subgraphs
from foldry.graph.operators import signature

OLDEST_OPSET = 7

Operator = tuple[str, str, str]
"""A domain, a name and an overload."""
Scope = ChainMap[str, bool]
"""For each visible name, whether the nodes seen so far have computed it."""


def check_structure(model: ModelProto) -> bool:
    """Refuse an unsound model, and say whether its nodes are in topological order."""
    if not model.graph.output:
        raise malformed("its graph has no outputs")
    for value in model.graph.input:
        if not value.type.WhichOneof("value"):
            raise malformed(f"input {value.name!r} has no type")
    main = _Flow(model.graph)
    functions = {(f.domain, f.name, f.overload): _Flow(f) for f in model.functions}
    if len(functions) < len(model.functions):
        raise malformed("two of its functions have the same name")
    try:
        graphlib.TopologicalSorter({f: flow.operators for f, flow in functions.items()}).prepare()
    except graphlib.CycleError as error:
        raise malformed(f"function {error.args[1][0][1]!r} calls itself") from None
    flows = [main, *functions.values()]
    _settle_opsets(
        model,
        {op for flow in flows for domain, op, _ in flow.operators if domain in STANDARD_DOMAINS},
    )
    return all(flow.in_order for flow in flows)


def _settle_opsets(model: ModelProto, used: set[str]) -> None:
    """Check the standard opset, and make sure that it is imported, under its usual name."""
    if not model.opset_import:
        raise UnreadableError(
            "names no opset, so it is probably truncated. Copy or export it again."
        )
    if model.ir_version < 3:
        raise malformed(f"its IR version is {model.ir_version}")
    in_functions = [opset for function in model.functions for opset in function.opset_import]
    for opset in (*model.opset_import, *in_functions):
        if opset.domain == "ai.onnx":
            opset.domain = ""
    standard = [opset for opset in model.opset_import if not opset.domain]
    if not used:
        # Converters of classical models write any version, or none, if they do not use it.
        standard = standard or [model.opset_import.add(domain="")]
    for opset in standard:
        if opset.version < OLDEST_OPSET and all(_is_unchanged(op, opset.version) for op in used):
            opset.version = OLDEST_OPSET
    if not standard:
        in_functions = [opset for opset in in_functions if not opset.domain]
        if not in_functions:
            raise malformed("it uses standard operators without importing their opset")
        standard = [model.opset_import.add(domain="", version=in_functions[0].version)]
    version, newest = standard[-1].version, onnx.defs.onnx_opset_version()
    if not OLDEST_OPSET <= version <= newest:
        raise UnreadableError(
            f"uses opset {version}, and Foldry reads {OLDEST_OPSET} to {newest}. "
            "Export it at one of those, or convert it with onnx.version_converter."
        )


def _is_unchanged(op_type: str, opset: int) -> bool:
    """Whether the operator means at this opset what it does at the oldest that is read."""
    known = signature(op_type, OLDEST_OPSET)
    return known is not None and known.schema.since_version <= opset


class _Flow:
    """One pass over a graph or function, subgraphs included."""

    def __init__(self, body: Body) -> None:
        self.in_order = True
        self.operators: set[Operator] = set()
        self._visit(body, ChainMap())

    def _visit(self, body: Body, outer: Scope) -> None:
        own = _declare(body)
        scope = outer.new_child(own)
        for node in body.node:
            self.operators.add((node.domain, node.op_type, node.overload))
            for name in node.input:
                if name and not own.get(name):
                    if name not in scope:
                        raise malformed(f"{_describe(node)} reads {name!r}, which nothing defines")
                    self.in_order &= scope[name]
            if node.attribute:
                self._visit_attributes(node, scope)
            for name in node.output:
                own[name] = True
        outputs = body.output if isinstance(body, FunctionProto) else (v.name for v in body.output)
        for name in outputs:
            if not name or name not in own:
                raise malformed(f"nothing in graph {body.name!r} computes its output {name!r}")

    def _visit_attributes(self, node: NodeProto, scope: Scope) -> None:
        seen = set()
        for attribute in node.attribute:
            if attribute.name in seen:
                raise malformed(f"{_describe(node)} has two attributes {attribute.name!r}")
            seen.add(attribute.name)
            match attribute.type:
                case AttributeProto.GRAPH | AttributeProto.GRAPHS:
                    for graph in subgraphs(attribute):
                        self._visit(graph, scope)
                case AttributeProto.UNDEFINED:
                    raise malformed(
                        f"attribute {attribute.name!r} of {_describe(node)} has no type"
                    )
                case AttributeProto.SPARSE_TENSOR | AttributeProto.SPARSE_TENSORS:
                    raise _cannot_keep(node, attribute, "a sparse tensor", "dense")
                case AttributeProto.STRINGS if not all(map(_is_utf8, attribute.strings)):
                    raise _cannot_keep(node, attribute, "strings that are not UTF-8", "UTF-8")


def _declare(body: Body) -> dict[str, bool]:
    if isinstance(body, GraphProto):
        given = _distinct(v.name for v in body.input) | _distinct(t.name for t in body.initializer)
    else:
        given = _distinct(body.input)
    computed = [name for node in body.node for name in node.output if name]
    return {name: name in given for name in _distinct([*given, *computed])}


def _distinct(names: Iterable[str]) -> set[str]:
    seen: set[str] = set()
    for name in names:
        if not name:
            raise malformed("an input or an initializer has no name")
        if name in seen:
            raise malformed(f"it defines {name!r} twice")
        seen.add(name)
    return seen


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _describe(node: NodeProto) -> str:
    return f"the {node.op_type!r} node {node.name or next(iter(node.output), '')!r}"


def _cannot_keep(node: NodeProto, attribute: AttributeProto, what: str, fix: str) -> Exception:
    return UnreadableError(
        f"has {what} in attribute {attribute.name!r} of {_describe(node)}, which Foldry cannot "
        f"keep. Save that attribute as {fix}.",
        "cannot-comply",
    )
