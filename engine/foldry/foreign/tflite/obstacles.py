"""What keeps a whole file or an entry point from being rewritten."""

from foldry.foreign.tflite.schema import Table, listed, text
from foldry.foreign.tflite.subgraphs import Subgraph

_NUMBERING_METADATA = (
    "OfflineMemoryAllocation", "COMPRESSION_METADATA", "model_control_dependencies",
)  # fmt: skip


def obstacle(model: Table, graphs: list[Subgraph], number: int) -> str | None:
    for entry in listed(model.metadata):
        if (name := text(entry.name)) in _NUMBERING_METADATA:
            return f"the metadata {name} refers to tensors or operators by their numbers"
    for op in (source.table for graph in graphs for source in graph.operators):
        if (op.builtinOptionsType and not op.builtinOptions) or (
            op.builtinOptions2Type and not op.builtinOptions2
        ):
            return "an operator has options that are newer than the installed schema"
    graph = graphs[number]
    results = [*graph.inputs, *(t for source in graph.operators for t in source.outputs)]
    if len(set(results)) < len(results):
        return "a tensor is written more than once"
    early = {t for s in graph.operators for n, t in enumerate(s.inputs) if n not in s.wired}
    if not early.isdisjoint(results):
        return "a tensor is read before it is written"
    if any(tensor.array is None for tensor in {*graph.outputs} - {*results}):
        return "nothing computes one of its outputs"
    return None
