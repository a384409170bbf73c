"""The operators whose order matters, because they share a state or leave something behind."""

from collections import Counter

from foldry.foreign.tflite.schema import callees
from foldry.foreign.tflite.subgraphs import Operator, Subgraph


def with_effects(graphs: list[Subgraph]) -> set[Operator]:
    found, callers = set[Operator](), dict[int, list[tuple[int, Operator]]]()
    pending = []
    for number, graph in enumerate(graphs):
        readers = Counter([*graph.outputs, *(t for op in graph.operators for t in op.inputs if t)])
        for op in graph.operators:
            for callee in callees(op.table):
                callers.setdefault(callee, []).append((number, op))
            shares = any(
                t.type_name == "RESOURCE" or (t.table.isVariable and readers[t] > 1)
                for t in op.tensors
            )
            if shares or not op.outputs or op.kind.startswith("CUSTOM"):
                found.add(op)
                pending.append(number)
    while pending:
        for number, op in callers.pop(pending.pop(), ()):
            found.add(op)
            pending.append(number)
    return found
