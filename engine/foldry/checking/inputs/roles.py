"""What each input is for, judging by the operators that it reaches."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import onnx_ir as ir

from foldry.checking.graphs import constant
from foldry.graph.operators import bodies

_KEEPS_LAYOUT = {"Cast", "CastLike", "Identity", "Dropout", "QuantizeLinear", "DequantizeLinear"}
_PICKS = {"Gather", "Slice", "Split"}
_MOVES = {"Reshape", "Unsqueeze", "Squeeze", "Flatten", "Expand", "Transpose", "Tile", "Pad"}
_PASSES_FIRST_INPUT = _KEEPS_LAYOUT | _PICKS | _MOVES | {"GatherND", "GatherElements", "Clip"}
_INDEXES = {"Gather", "GatherElements", "GatherBlockQuantized", "Scatter", "ScatterElements"}
_ORDERS = {"Less", "LessOrEqual", "Greater", "GreaterOrEqual"}
_LENGTH_SLOTS = {("GRU", 4), ("LSTM", 4), ("RNN", 4), ("ReverseSequence", 1), ("Attention", 6)}
_VOCABULARIES = {
    "cats_int64s",
    "cats_strings",
    "int64_vocabulary",
    "keys_int64s",
    "keys_strings",
    "pool_strings",
    "string_vocabulary",
}
_MASK_SLOTS = {("Attention", 3), ("MultiHeadAttention", 4), ("EmbedLayerNormalization", 7)}
_EMBEDDING_SLOTS = {0: 2, 1: 4, 8: 3}
"""EmbedLayerNormalization's inputs of ids, and the tables that they index."""
_COUNT_SLOTS = {
    *((op, 1) for op in ("Reshape", "Expand", "Tile", "TopK", "Range", "OneHot", "Pad", "Split")),
    *(("Loop", 0), ("ConstantOfShape", 0), ("Range", 2), ("Resize", 3), ("Slice", 2), ("Slice", 4)),
}
_WINDOWS = {"Conv", "ConvTranspose", "ConvInteger", "QLinearConv", "FusedConv"}


@dataclass
class Role:
    """Evidence about one input."""

    table_sizes: list[int] = field(default_factory=list)
    """The sizes of the tables that it indexes; 0 for a table of unknown size."""
    markers: list[int] = field(default_factory=list)
    """The numbers that it is tested for, such as the id of padding."""
    sizes: dict[int, int] = field(default_factory=dict)
    """The sizes that weights demand of its axes."""
    target_shape: list[int] | None = None
    """The declared result of the Reshape that it gives the shape for."""
    vocabulary: list[str | int] = field(default_factory=list)
    """The categories or keys that an encoder lists for it."""
    masks: bool = False
    measures: bool = False
    """It holds the lengths of sequences."""
    counts: bool = False
    """It sets a size or a number of turns."""
    divides: bool = False
    picked_apart: bool = False
    convolved: bool = False


def role_of(source: ir.Value) -> Role:
    role = Role()
    integral = source.dtype is not None and not source.dtype.is_floating_point()
    for node, slot in _readers(source):
        _note_indexing(role, node, slot)
        for name in sorted(_VOCABULARIES & node.attributes.keys()):
            role.vocabulary += node.attributes[name].value
        place = node.op_type, slot
        role.masks |= place in _MASK_SLOTS or _treats_as_mask(node, slot, integral)
        role.measures |= place in _LENGTH_SLOTS or _compares_with_positions(node, slot)
        role.counts |= place in _COUNT_SLOTS
        role.divides |= place in (("Div", 1), ("Mod", 1))
        role.picked_apart |= node.op_type in _PICKS or node.op_type in ("Resize", "Upsample")
        if node.op_type == "Equal" and (marker := _scalar(node.inputs[1 - slot])) is not None:
            role.markers += [int(marker)] if np.isfinite(marker) else []
        if place == ("Reshape", 1) and (shape := node.outputs[0].shape) and shape.is_static():
            role.target_shape = list(shape.numpy())
    if not integral or source.dtype == ir.DataType.UINT8:
        _note_weights(role, source)
    return role


def _readers(source: ir.Value) -> Iterator[tuple[ir.Node, int]]:
    """The uses of a value, and of every value that holds its elements unchanged."""
    pending, seen = [source], {source}
    while pending:
        for node, slot in pending.pop().uses():
            yield node, slot
            onward = [value for value in _carriers(node, slot) if value not in seen]
            seen.update(onward)
            pending += onward


def _carriers(node: ir.Node, slot: int) -> list[ir.Value]:
    if node.op_type in ("Loop", "Scan"):
        return [value for body in bodies(node) for value in body.inputs[slot : slot + 1]]
    passes = (
        (node.op_type in _PASSES_FIRST_INPUT and slot == 0)
        or (node.op_type == "Where" and slot > 0)
        or node.op_type in ("Concat", "Min", "Max")
    )
    return list(node.outputs) if passes else []


def _note_indexing(role: Role, node: ir.Node, slot: int) -> None:
    if node.op_type in _INDEXES and slot == 1:
        axis = node.attributes.get_int("axis", 0)
        role.table_sizes += _sizes(node.inputs[0])[axis:][:1] or [0]
    elif node.op_type in ("GatherND", "ScatterND") and slot == 1:
        role.table_sizes.append(min(_sizes(node.inputs[0]), default=0))
    elif node.op_type == "OneHot" and slot == 0:
        role.table_sizes.append(int(_scalar(node.inputs[1]) or 0))
    elif node.op_type == "EmbedLayerNormalization" and slot in _EMBEDDING_SLOTS:
        role.table_sizes += _sizes(node.inputs[_EMBEDDING_SLOTS[slot]])[:1]


def _treats_as_mask(node: ir.Node, slot: int, integral: bool) -> bool:
    match node.op_type:
        case "Cast":
            return node.attributes.get_int("to") == ir.DataType.BOOL
        case "Equal":
            return _scalar(node.inputs[1 - slot]) in (0, 1)
        case "Sub":  # A gate also computes 1 - x, but does not go on to scale it by a huge number.
            flips = _scalar(node.inputs[1 - slot]) == 1
            return flips and (integral or any(_blocks(*use) for use in _readers(node.outputs[0])))
        case "Mul":
            other = node.inputs[1 - slot]
            weighs = other is not None and other.producer() is not None and constant(other) is None
            return integral and weighs
        case "Greater":
            return integral and slot == 0 and _scalar(node.inputs[1]) == 0
    return False


def _blocks(node: ir.Node, slot: int) -> bool:
    if node.op_type == "Mul":
        return abs(_scalar(node.inputs[1 - slot]) or 0) >= 1e3
    return _treats_as_mask(node, slot, integral=False) if node.op_type == "Cast" else False


def _compares_with_positions(node: ir.Node, slot: int) -> bool:
    if node.op_type not in _ORDERS:
        return False
    other = _origin(node.inputs[1 - slot], _KEEPS_LAYOUT | _MOVES | {"Slice"})
    if (positions := constant(other)) is not None:
        return positions.size > 1
    producer = other.producer() if other is not None else None
    return producer is not None and producer.op_type in ("Range", "CumSum", "NonZero")


def _note_weights(role: Role, source: ir.Value) -> None:
    """Look for the first weights that the input meets while its axes are still in place."""
    pending, seen = [(source, True)], {source}
    while pending:
        value, in_place = pending.pop()
        for node, slot in value.uses():
            weight = _sizes(node.inputs[1]) if slot == 0 and len(node.inputs) > 1 else []
            role.convolved |= node.op_type in _WINDOWS
            if in_place and (demand := _demand(node, weight)):
                role.sizes.setdefault(*demand)
            keeps = node.op_type in _KEEPS_LAYOUT | {"Add", "Sub", "Mul", "Div", "Pad"}
            if (keeps or node.op_type in _MOVES) and node.outputs[0] not in seen:
                seen.add(node.outputs[0])
                pending.append((node.outputs[0], in_place and keeps))


def _demand(node: ir.Node, weight: list[int]) -> tuple[int, int] | None:
    """The axis of the first input whose size the weight dictates, and that size."""
    if len(weight) < 2 or not all(weight):
        return None
    match node.op_type:
        case "Conv":
            return 1, weight[1] * node.attributes.get_int("group", 1)
        case "ConvTranspose":
            return 1, weight[0]
        case "MatMul":
            return -1, weight[-2]
        case "Gemm" if not node.attributes.get_int("transA", 0):
            return -1, weight[node.attributes.get_int("transB", 0)]
        case "GRU" | "LSTM" | "RNN":
            return -1, weight[-1]
    return None


def _origin(value: ir.Value | None, through: set[str]) -> ir.Value | None:
    while value is not None and (node := value.producer()) and node.op_type in through:
        value = node.inputs[0]
    return value


def _sizes(value: ir.Value | None) -> list[int]:
    """A value's shape as far as it is declared, with 0 for unknown sizes."""
    for each in (value, _origin(value, _KEEPS_LAYOUT)):
        tensor = ir.convenience.get_const_tensor(each) if each is not None else None
        known = tensor if tensor is not None else each
        if known is not None and known.shape is not None:
            return [size if isinstance(size, int) else 0 for size in known.shape]
    return []


def _scalar(value: ir.Value | None) -> float | None:
    tensor = constant(_origin(value, _KEEPS_LAYOUT | _MOVES))
    if tensor is None or tensor.size != 1 or tensor.dtype == ir.DataType.STRING:
        return None
    return float(tensor.numpy().item())
