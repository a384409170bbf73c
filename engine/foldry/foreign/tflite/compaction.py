"""Removes the subgraphs, tensors, buffers and operator codes that a rewrite left unused."""

import hashlib
from collections.abc import Iterable
from copy import copy, deepcopy

from foldry.foreign.tflite.schema import Table, callees, calls, listed

_TENSOR_LISTS = ("inputs", "outputs", "intermediates")
_QUANTIZATION_TENSORS = ("scales", "zeroPoints")


def entry_points(model: Table) -> list[int]:
    return sorted({0, *(each.subgraphIndex for each in listed(model.signatureDefs))})


def reachable(model: Table, roots: Iterable[int]) -> set[int]:
    found, pending = set[int](), list(roots)
    while pending:
        if (number := pending.pop()) not in found:
            found.add(number)
            pending += [n for op in model.subgraphs[number].operators for n in callees(op)]
    return found


def compact(model: Table, original: Table) -> None:
    """Edit the model and its signatures. Other tables, which the original shares, are copied."""
    model.subgraphs = [*map(copy, model.subgraphs)]
    for number, graph in enumerate(model.subgraphs):
        graph.operators, graph.tensors = [*map(copy, graph.operators)], [*map(copy, graph.tensors)]
        _drop_tensors(graph, [s for s in listed(model.signatureDefs) if s.subgraphIndex == number])
    # A subgraph without a visible caller shows that a custom operator knows them by number.
    if len(reachable(original, entry_points(original))) == len(original.subgraphs):
        _drop_subgraphs(model)
    _drop_buffers(model)
    operators = [op for graph in model.subgraphs for op in graph.operators]
    codes = _renumbering(op.opcodeIndex for op in operators)
    model.operatorCodes = [model.operatorCodes[old] for old in codes]
    for op in operators:
        op.opcodeIndex = codes[op.opcodeIndex]


def _renumbering(kept: Iterable[int]) -> dict[int, int]:
    return {old: new for new, old in enumerate(sorted(set(kept) - {-1}))}


def _drop_subgraphs(model: Table) -> None:
    numbers = _renumbering(reachable(model, entry_points(model)))
    model.subgraphs = [model.subgraphs[old] for old in numbers]
    for signature in listed(model.signatureDefs):
        signature.subgraphIndex = numbers[signature.subgraphIndex]
    for op in (op for graph in model.subgraphs for op in graph.operators):
        for slot, name in list(calls(op)):
            setattr(op, slot, options := copy(getattr(op, slot)))
            old = getattr(options, name)
            new = numbers[old] if isinstance(old, int) else [numbers[n] for n in listed(old)]
            setattr(options, name, new)


def _drop_tensors(graph: Table, signatures: list[Table]) -> None:
    holders = [
        (table, name)
        for table in (graph, *graph.operators)
        for name in _TENSOR_LISTS
        if getattr(table, name, None) is not None
    ]
    references = [
        (end, "tensorIndex") for s in signatures for end in listed(s.inputs) + listed(s.outputs)
    ]
    for tensor in graph.tensors:
        if tensor.quantization and hasattr(tensor.quantization.details, "scales"):
            tensor.quantization = deepcopy(tensor.quantization)
            references += [(tensor.quantization.details, name) for name in _QUANTIZATION_TENSORS]
    used = [n for table, name in holders for n in listed(getattr(table, name))]
    numbers = _renumbering([*used, *(getattr(table, name) for table, name in references)])
    graph.tensors = [graph.tensors[old] for old in numbers]
    for table, name in holders:
        setattr(table, name, [numbers.get(n, -1) for n in listed(getattr(table, name))])
    for table, name in references:
        setattr(table, name, numbers.get(getattr(table, name), -1))


def _drop_buffers(model: Table) -> None:
    """Equal buffers become one, so that signatures go on sharing the weights that they shared."""
    old, model.buffers = model.buffers, model.buffers[:1]
    numbers, by_content = {0: 0}, dict[bytes, int]()

    def kept(number: int) -> int:
        if number not in numbers:
            data, numbers[number] = old[number].data, len(model.buffers)
            if data is not None and len(data):
                digest = hashlib.sha256(data).digest()
                numbers[number] = by_content.setdefault(digest, numbers[number])
            if numbers[number] == len(model.buffers):
                model.buffers.append(old[number])
        return numbers[number]

    model.metadata = model.metadata and [*map(copy, model.metadata)]
    for table in [
        *(t for graph in model.subgraphs for t in graph.tensors),
        *listed(model.metadata),
    ]:
        table.buffer = kept(table.buffer)
    if model.metadataBuffer is not None:
        model.metadataBuffer = [*map(kept, listed(model.metadataBuffer))]
