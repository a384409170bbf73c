"""Evens out the channels between convolutions, which one int8 grid has to cover.

Relu, pooling and sums commute with a positive factor for each channel. So the convolutions that
make such tensors can divide by it, and those that read them multiply, at no cost and with no error.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import onnx_ir as ir

from foldry.graph.facts import operand, operands, param
from foldry.precision import smoothing
from foldry.precision.activations import Activations, together
from foldry.precision.convolutions import by_input_channel, is_convolution
from foldry.precision.layer import Seen, stored
from foldry.rewriting import edit
from foldry.weights import Array, Spill

_COMMUTE = frozenset({"Add", "AveragePool", "LeakyRelu", "MaxPool", "Relu", "Sum"})


@dataclass
class _Stream:
    tensors: list[ir.Value]
    makers: list[ir.Node] = field(default_factory=list)
    readers: list[ir.Node] = field(default_factory=list)
    is_closed: bool = True


def equalize(graph: ir.Graph, seen: Seen) -> bool:
    """Returns whether anything changed."""
    spill, changed = Spill(), False
    for stream in [*_streams(graph)]:
        known = [seen[str(value.name)] for value in stream.tensors if value.name in seen]
        channels = {len(stored(operand(node, 1))) for node in stream.makers}
        if not (stream.readers and known and len(channels) == 1):
            continue
        if not all(each.is_usable for each in known):
            continue
        rows = [by_input_channel(n) for n in stream.readers if param(n, "group") == 1]
        matrix = np.hstack(rows) if rows else np.ones((*channels, 1), np.float32)
        scale = smoothing.best(together([*map(_with_rare_peaks, known)]), matrix).scale
        for node in stream.makers:
            for position, value in enumerate(operands(node)[1:], 1):
                _store(node, position, (stored(value).T / scale).T, spill)
        for node in stream.readers:
            kernel, groups = stored(operand(node, 1)), param(node, "group")
            factors = np.repeat(scale.reshape(groups, -1), len(kernel) // groups, axis=0)
            _store(node, 1, (kernel.T * factors.T).T, spill)
        changed = True
    return changed


def _with_rare_peaks(seen: Activations) -> Activations:
    """A feature that no sample shows may get as loud as one that a single sample shows.

    A fixed grid would clip it, had its channel been amplified to fit the samples.
    """
    ordered = np.sort(seen.peaks, axis=0)
    loudest, usual = ordered[-1], ordered[-2:][0]
    return replace(seen, high=np.maximum(seen.high, loudest[usual <= np.median(usual)].max()))


def _streams(graph: ir.Graph) -> Iterator[_Stream]:
    done: set[ir.Value] = set()
    for start in (node.outputs[0] for node in graph if is_convolution(node)):
        if start in done:
            continue
        stream = _Stream([start])
        done.add(start)
        for value in stream.tensors:
            stream.is_closed &= not value.is_graph_output()
            for node in (value.producer(), *value.consumers()):
                if node is None or node.graph is not graph:
                    stream.is_closed = False
                elif is_convolution(node):
                    (stream.makers if node is value.producer() else stream.readers).append(node)
                elif node.op_type in _COMMUTE and not node.domain and len(node.outputs) == 1:
                    new = [
                        v for v in dict.fromkeys((*operands(node), *node.outputs)) if v not in done
                    ]
                    stream.tensors += new
                    done.update(new)
                else:
                    stream.is_closed = False
        # Convolutions of different ranks would broadcast across their channels.
        if stream.is_closed and len({stored(operand(n, 1)).ndim for n in stream.makers}) == 1:
            yield stream


def _store(conv: ir.Node, position: int, array: Array, spill: Spill) -> None:
    """As a new weight, since other nodes may share the old one."""
    old, graph = operand(conv, position), conv.graph
    assert graph is not None
    name = f"{old.name}@{conv.outputs[0].name}"
    graph.register_initializer(new := ir.val(name, const_value=spill.keep(array)))
    conv.replace_input_with(position, new)
    edit.remove_unread([old])
