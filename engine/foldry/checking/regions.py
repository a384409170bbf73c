"""The rewritten parts of a model on their own, fed with the original's intermediate values.

Some models amplify rounding so much that the original misses the tolerance when its weights move
by a last digit. Comparing ends cannot tell right from wrong there, but comparing regions can:
each is held to the full tolerance, and everything between them is the original's own node.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np
import onnx_ir as ir

from foldry.checking.graphs import (
    constant,
    drop_dead_nodes,
    inline,
    inlined_graph,
    operands,
    same_tensor,
)
from foldry.checking.pairing import signature
from foldry.formats.onnx.slots import replace_tensors
from foldry.graph.operators import bodies, kind
from foldry.weights import Array

_FEWEST_ELEMENTS = 64
"""Smaller tensors are settings, such as scales and limits, more often than learned weights."""
_LAST_DIGITS = 2


def jittered(model: ir.Model) -> ir.Model:
    """A copy whose weights are off by about as much as rounding would put them."""

    def jitter(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        if tensor.size < _FEWEST_ELEMENTS or not tensor.dtype.is_floating_point():
            return tensor
        shape = ir.Shape(tensor.shape.numpy())
        return ir.LazyTensor(partial(_jitter, tensor), tensor.dtype, shape, name=tensor.name)

    model = model.clone()
    replace_tensors(model, jitter)
    return model


def _jitter(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
    weights = tensor.numpy()
    if weights.dtype.name not in ("float16", "float32", "float64"):
        return tensor
    steps = np.random.default_rng(weights.shape).integers(-1, 2, weights.shape, np.int8)
    # Whole numbers, zeros and infinities among them, are exact in every order of evaluation.
    with np.errstate(all="ignore"):
        moved = weights + np.spacing(weights) * (steps * _LAST_DIGITS)
    return ir.tensor(np.where(weights == np.round(weights), weights, moved))


def with_private_names(model: ir.Model, original: ir.Model) -> ir.Model:
    """A copy to compare another rewrite with, whose invented names may mean other values."""
    model, known = inline(model.clone()), _computed(inlined_graph(original))
    for name, value in _computed(model.graph).items():
        if name not in known and not value.is_graph_output():
            value.name = f"foldry private {name}"
    return model


class Regions:
    """The nodes of a candidate that are not the original's, between values that both have."""

    def __init__(self, original: ir.Model, candidate: ir.Model) -> None:
        self.original = inline(original.clone())
        """The original, with the values at the regions' borders as further outputs."""
        self._model = inline(candidate.clone())
        theirs, graph = _computed(self.original.graph), self._model.graph
        shared = {value: theirs[n] for n, value in _computed(graph).items() if n in theirs}
        # An output that only one of the two computes has changed as well.
        shared |= {
            a: b
            for a, b in zip(graph.outputs, self.original.graph.outputs, strict=True)
            if not a.is_graph_input()
        }
        changed = [ours for ours, its in shared.items() if not _same_origin(ours, its)]
        self._entries = {str(v.name): ir.Value(name=f"foldry entry {v.name}") for v in shared}
        graph.outputs[:] = changed
        for value in shared:
            for reader, slot in tuple(value.uses()):
                reader.replace_input_with(slot, self._entries[str(value.name)])
        for value in changed:
            _cut_before_squeeze(value, self._entries[str(value.name)])
        graph.sort()
        drop_dead_nodes(self._model)
        read = {value for node in graph for value in operands(node)}
        self._entries = {name: entry for name, entry in self._entries.items() if entry in read}
        graph.inputs.extend(self._entries.values())
        self.exits = {f"the rewritten value {v.name!r}": str(v.name) for v in changed}
        self.borders = {name: name for name in (*self._entries, *self.exits.values())}
        outputs = self.original.graph.outputs
        outputs.extend(
            [v for v in shared.values() if v.name in self.borders and not v.is_graph_output()]
        )

    def model(self, values: Mapping[str, Array]) -> ir.Model:
        """The regions as one model, with its inputs typed like these values of the original."""
        for name, entry in self._entries.items():
            entry.dtype = ir.DataType.from_numpy(values[name].dtype)
        return self._model

    def feeds(self, values: Mapping[str, Array]) -> dict[str, Array]:
        return {str(entry.name): values[name] for name, entry in self._entries.items()}


def _cut_before_squeeze(value: ir.Value, entry: ir.Value) -> None:
    """A value that only gains an axis of size 1 in the candidate ends a region too.

    Otherwise a chain of lifted layers would be one region, and its norms would subtract the
    original's means from values that have drifted.
    """
    squeeze = value.producer()
    if squeeze is None or kind(squeeze) != "Squeeze":
        return
    lifted, *axes = squeeze.inputs
    if lifted is None or lifted.producer() is None or not (any(axes) or squeeze.attributes):
        return
    twin = ir.Value(name=f"{entry.name} lifted")
    restore = ir.Node("", "Unsqueeze", [entry, *axes], squeeze.attributes.values(), outputs=[twin])
    squeeze.append(restore)
    for reader, slot in tuple(lifted.uses()):
        if reader.op_type != "Squeeze":
            reader.replace_input_with(slot, twin)


def _computed(graph: ir.Graph) -> dict[str, ir.Value]:
    """The results of nodes, by name, leaving out constants."""
    nodes = (node for node in graph if node.op_type != "Constant")
    return {value.name: value for node in nodes for value in node.outputs if value.name}


def _same_origin(ours: ir.Value, theirs: ir.Value) -> bool:
    """Whether the same operator makes both values from operands of the same names or contents."""
    a, b = ours.producer(), theirs.producer()
    if a is None or b is None:
        return _same_operand(ours, theirs)
    return (
        (ours.index(), len(a.inputs), len(a.outputs))
        == (theirs.index(), len(b.inputs), len(b.outputs))
        and signature(a) == signature(b)
        and not any(True for _ in bodies(a))
        and all(map(_same_operand, a.inputs, b.inputs))
    )


def _same_operand(ours: ir.Value | None, theirs: ir.Value | None) -> bool:
    if ours is None or theirs is None:
        return ours is theirs
    if (weight := constant(ours)) is not None:
        return same_tensor(weight, constant(theirs))
    return ours.name == theirs.name and constant(theirs) is None
