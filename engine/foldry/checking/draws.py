"""The same random numbers in two models.

A seeded operator draws one fixed series from the moment its session opens. Two fresh sessions
that run the same inputs in the same order therefore see the same numbers, in loops too.
"""

import zlib

import onnx_ir as ir

from foldry.checking.graphs import inline, inlined_graph, live_nodes
from foldry.checking.pairing import pair
from foldry.graph.operators import is_random


def seed(label: str) -> float:
    """A number that float32 holds exactly. Neighbouring seeds would start with similar draws."""
    return float(zlib.crc32(label.encode()) % (1 << 24))


class Draws:
    """Seeds for the random operators of one original, and for the same ones in its rewrites."""

    def __init__(self, original: ir.Model) -> None:
        self._originals = _random_nodes(inlined_graph(original))

    def __bool__(self) -> bool:
        return bool(self._originals)

    def fix(self, model: ir.Model) -> ir.Model:
        """The model itself if it draws nothing, else a copy with seeds."""
        if not self:
            return model
        model = inline(model.clone())
        for node, position in pair(self._originals, _random_nodes(model.graph)).items():
            if "seed" not in node.attributes:
                number = seed(f"draw {position}")
                node.attributes["seed"] = (
                    ir.AttrInt64("seed", int(number))
                    if node.op_type == "Dropout"
                    else ir.AttrFloat32("seed", number)
                )
        return model


def _random_nodes(graph: ir.Graph) -> list[ir.Node]:
    drawing = {node for node in graph.all_nodes() if not node.domain and is_random(node)}
    return [node for node in live_nodes(graph) if node in drawing] if drawing else []
