"""Some nodes of a graph that is being rewritten, as a model of their own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx
import onnx_ir as ir

from foldry import formats, runtime
from foldry.graph.facts import dtype, facts, is_literal, literal, operands
from foldry.graph.operators import captures, is_random
from foldry.rewriting.target import RUNTIME_DOMAIN
from foldry_schemas.options import Device


@dataclass
class Excerpt:
    nodes: list[onnx.NodeProto]
    inputs: list[ir.Value]
    weights: list[ir.Value]
    outputs: Sequence[ir.Value]

    def open(
        self, whole: ir.Model, path: Path, threads: int, optimized: bool, device: Device = "cpu"
    ) -> runtime.Session:
        symbols: dict[object, str] = {}
        graph = onnx.helper.make_graph(
            self.nodes,
            "excerpt",
            [_declared(value, symbols) for value in (*self.inputs, *self.weights)],
            [onnx.helper.make_empty_tensor_value_info(str(value.name)) for value in self.outputs],
        )
        model = ir.Model(
            ir.serde.deserialize_graph(graph),
            ir_version=max(whole.ir_version, 4),
            functions=list(whole.functions.values()),
        )
        model.opset_imports.update({RUNTIME_DOMAIN: 1, **whole.opset_imports})
        for weight in reversed(self.weights):
            value = model.graph.inputs.pop()
            value.const_value = literal(weight)
            model.graph.register_initializer(value)
        path.unlink(missing_ok=True)  # Replacing a file makes ext4 write the new one to disk.
        formats.write(model, path)
        return runtime.open_session(path, optimized=optimized, threads=threads, device=device)


def excerpt(
    outputs: Sequence[ir.Value],
    takes: Callable[[ir.Node], bool],
    successors: Mapping[ir.Value, ir.Value] | None = None,
) -> Excerpt:
    """The outputs, and the nodes behind them for as far as `takes` accepts those.

    With `successors`, the graph as it would be with these values replaced.
    """
    found = Excerpt([], [], [], outputs)
    seen: set[ir.Value | ir.Node] = set()
    pending: list[ir.Value | onnx.NodeProto] = list(outputs)
    while pending:
        value = pending.pop()
        if isinstance(value, onnx.NodeProto):
            found.nodes.append(value)
            continue
        node = value.producer()
        if value in seen or node in seen:
            continue
        seen.add(value)
        if successors and (new := successors.get(value)) is not None:
            pending += [onnx.helper.make_node("Identity", [str(new.name)], [str(value.name)]), new]
        elif is_literal(value):
            found.weights.append(value)
        elif node is None or not (takes(node) or facts(value).fixed):
            found.inputs.append(value)
        else:
            seen.add(node)
            pending += [_serialized(node), *operands(node), *captures(node)]
    return found


def _serialized(node: ir.Node) -> onnx.NodeProto:
    proto = ir.serde.serialize_node(node)
    # Sizes may depend on the draws, and must come out the same in every run.
    if is_random(node) and node.op_type != "Dropout" and "seed" not in node.attributes:
        proto.attribute.append(onnx.helper.make_attribute("seed", 1.0))
    return proto


def _declared(value: ir.Value, symbols: dict[object, str]) -> onnx.ValueInfoProto:
    """Dynamic dimensions stay so, because the runtime optimizes static graphs differently."""
    dims = facts(value).shape
    named = (
        None
        if dims is None
        else [
            dim if isinstance(dim, int) else symbols.setdefault(dim, f"s{len(symbols)}")
            for dim in dims
        ]
    )
    return onnx.helper.make_tensor_value_info(str(value.name), int(dtype(value)), named)
