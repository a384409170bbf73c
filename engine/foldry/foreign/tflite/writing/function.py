"""Replaces a subgraph with a rewritten function."""

from copy import copy

import numpy as np
import onnx_ir as ir

from foldry.foreign.origins import Untouched, steps
from foldry.foreign.program import UnwritableError
from foldry.foreign.tflite.schema import Schema, Table, listed
from foldry.foreign.tflite.subgraphs import Operator, Subgraph
from foldry.foreign.tflite.writing.draft import Draft, writable
from foldry.foreign.tflite.writing.fusing import fused, needed
from foldry.foreign.tflite.writing.layouts import WRITERS, Layouts, View, is_spellable
from foldry.graph.facts import NotKnown, facts, is_literal
from foldry.graph.operators import kind


class _Rehearsal(Layouts):
    def view(self, value: ir.Value) -> View:
        if value not in self.views and not is_literal(value):
            self.result(value)
        return super().view(value)


def objection(schema: Schema, node: ir.Node) -> str | None:
    """Why the node cannot be written, found by trying. Constant ones will be folded."""
    try:
        if not all(facts(value).fixed for value in node.outputs):
            _write_node(node, _Rehearsal(Draft(schema)))
    except UnwritableError as error:
        return str(error)
    return None


def _write_node(node: ir.Node, w: Layouts) -> None:
    name, title = kind(node), w.draft.schema.title
    writable(name in WRITERS, f"Foldry writes no {name} in {title}")
    try:
        WRITERS[name](node, w)
    except NotKnown:
        raise UnwritableError(f"{title} needs to know more about the sizes of a {name}") from None


def write_function(schema: Schema, file: Table, number: int, old: Subgraph, new: ir.Graph) -> None:
    """`file` is edited, and must have lists and signatures of its own."""
    graph = file.subgraphs[number] = copy(file.subgraphs[number])
    w = Layouts(draft := Draft(schema, list(graph.tensors)))
    for value, tensor in zip(new.inputs, old.inputs, strict=True):
        w.place(value, tensor.number)
    for step in steps(new):
        if not isinstance(step, Untouched):
            _write_node(step, w)
        elif isinstance(step.source, Operator):
            _keep(step.source, step, w)
    outputs = _outputs(w, old, new)
    graph.tensors, graph.outputs = draft.tensors, [outputs[t.number] for t in old.outputs]
    for signature in listed(file.signatureDefs):
        for end in listed(signature.outputs) if signature.subgraphIndex == number else ():
            end.tensorIndex = outputs.get(end.tensorIndex, end.tensorIndex)
    graph.operators = []
    for each in fused(draft, needed(draft.steps, graph.outputs), graph.outputs):
        if each.version is not None:
            each.table.opcodeIndex = _code_number(schema, file, each.kind, each.version)
        graph.operators.append(each.table)
    read = {n for op in graph.operators for n in op.inputs}
    for n, array in draft.arrays.items():
        if n in read and not draft.tensors[n].buffer:
            draft.tensors[n].buffer = len(file.buffers)
            data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            file.buffers.append(schema.make("Buffer", data=data))


def _keep(source: Operator, step: Untouched, w: Layouts) -> None:
    """An operator with effects has tokens behind its own operands and results."""
    inputs = listed(source.table.inputs)
    for position, value in zip(source.wired, step.inputs, strict=False):
        writable(value is not None, f"an operand of {source.kind} is lost")
        assert value is not None
        inputs[position] = w.tensor(value)
    if source.kind == "ADD":  # It may be a bias.
        stored = [t for n, t in enumerate(source.inputs) if t and n not in source.wired]
        w.draft.arrays |= {t.number: t.array for t in stored if t.array is not None}
    w.draft.keep(source.kind, source.table, inputs, len(step.outputs) > len(source.outputs))
    for value, tensor in zip(step.outputs, source.outputs, strict=False):
        w.place(value, tensor.number)


def _outputs(w: Layouts, old: Subgraph, new: ir.Graph) -> dict[int, int]:
    """The tensor that takes the place, the name and the declared shape of each old output."""
    draft, places = w.draft, dict[int, int]()
    computed = {tensor for source in old.operators for tensor in source.outputs}
    for value, tensor in zip(new.outputs, old.outputs, strict=True):
        if tensor not in computed or tensor.number in places:
            places.setdefault(tensor.number, tensor.number)
            continue
        own = w.tensor(value)
        if own in draft.arrays or own in places.values() or own in [t.number for t in old.inputs]:
            own = _copy_of(draft, own)
        draft.tensors[own], places[tensor.number] = tensor.table, own
    return places


def _copy_of(draft: Draft, tensor: int) -> int:
    dims = draft.shapes[tensor] or ()
    if is_spellable(dims):
        sizes = draft.integers([dim if isinstance(dim, int) else -1 for dim in dims])
    else:
        sizes = draft.tensor(ir.DataType.INT32, [len(dims)])
        draft.add("SHAPE", [tensor], [sizes], "Shape", outType=draft.tensors[sizes].type)
    return draft.add("RESHAPE", [tensor, sizes], [draft.like(tensor, dims)])


def _code_number(schema: Schema, file: Table, kind: str, version: int) -> int:
    for number, code in enumerate(file.operatorCodes):
        if schema.kind(code) == kind and code.version >= version:
            return number
    file.operatorCodes.append(schema.code(kind, version))
    return len(file.operatorCodes) - 1
