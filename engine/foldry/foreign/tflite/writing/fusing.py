"""Puts biases and activations into the operators that have a place for them."""

from collections import Counter

from foldry.foreign.tflite.subgraphs import has_quantization
from foldry.foreign.tflite.vocabulary import FUSED_ACTIVATIONS
from foldry.foreign.tflite.writing.draft import Draft, Step

_ACTIVATING = frozenset({
    "ADD", "AVERAGE_POOL_2D", "CONV_2D", "DEPTHWISE_CONV_2D", "DIV", "FULLY_CONNECTED",
    "MAX_POOL_2D", "MUL", "SUB",
})  # fmt: skip


def needed(steps: list[Step], outputs: list[int]) -> list[Step]:
    """The steps that have effects, or that those or the outputs depend on."""
    read, kept = set(outputs), []
    for step in reversed(steps):
        if step.has_effects or read.intersection(step.table.outputs):
            read.update(step.table.inputs)
            kept.append(step)
    return kept[::-1]


def fused(draft: Draft, steps: list[Step], outputs: list[int]) -> list[Step]:
    readers = Counter([*outputs, *(n for step in steps for n in step.table.inputs)])
    makers: dict[int, Step] = {}
    kept = []
    for step in steps:
        hosts = (makers[n] for n in step.table.inputs if n in makers and readers[n] == 1)
        if (host := next((h for h in hosts if _absorbs(draft, h, step)), None)) is None:
            kept.append(host := step)
        host.table.outputs = step.table.outputs
        makers |= dict.fromkeys(host.table.outputs, host)
    return kept


def _absorbs(draft: Draft, host: Step, step: Step) -> bool:
    """Make the host do the step's work too, if it can."""
    options, made = host.table.builtinOptions, host.table.outputs[0]
    if step.has_effects or host.has_effects:
        return False
    if host.kind not in _ACTIVATING or options is None or options.fusedActivationFunction:
        return False
    involved = [draft.tensors[n] for n in (made, *step.table.outputs)]
    if any(tensor.type or has_quantization(tensor) for tensor in involved):
        return False
    if step.kind in FUSED_ACTIVATIONS:
        options.fusedActivationFunction = FUSED_ACTIVATIONS[step.kind]
        return True
    has_bias = host.table.inputs[2:] not in ([], [-1])
    if (host.kind, step.kind) != ("FULLY_CONNECTED", "ADD") or has_bias:
        return False
    [other] = set(step.table.inputs) - {made}
    bias, weights = draft.arrays.get(other), draft.tensors[host.table.inputs[1]]
    if bias is None or weights.type or bias.shape != (weights.shape[0],):
        return False
    host.table.inputs[2:] = [other]
    own = step.table.builtinOptions
    options.fusedActivationFunction = own.fusedActivationFunction if own else 0
    return True
