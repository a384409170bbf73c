"""A model's layers, calibrated, and copies of the model with some of them lowered."""

from collections.abc import Callable, Collection, Mapping, Sequence

import onnx_ir as ir

from foldry.graph.facts import facts, operands, param
from foldry.graph.operators import bodies, captures
from foldry.precision.activations import observe
from foldry.precision.bench import Bench
from foldry.precision.convolutions import Convolution, is_convolution
from foldry.precision.equalizing import equalize
from foldry.precision.layer import HALF, Layer, Successors, fits_half
from foldry.precision.products import Products, product_at
from foldry.rewriting.builder import Builder
from foldry.rewriting.driver import Choose, Restrictions, rewrite
from foldry.rewriting.rule import NoMatch, Phase, Rule
from foldry.runtime import Feeds
from foldry.sites import Log
from foldry.weights import Spill
from foldry_schemas.options import Options

Lower = Callable[[Layer, ir.Node, Builder], Successors]

_JUMPS = frozenset(
    {"ArgMax", "ArgMin", "Ceil", "Floor", "Hardmax", "NonMaxSuppression", "NonZero", "Round",
     "Sign", "TopK", "Unique"}
)  # fmt: skip
_BLIND_TO_ROUNDING = frozenset({"IsInf", "IsNaN", "Shape", "Size"})
_SUMMARY = "Compute a layer in lower precision, within the error that was allowed."


class Lowering:
    def __init__(
        self,
        model: ir.Model,
        samples: Sequence[Feeds],
        bench: Bench,
        options: Options,
        untied: frozenset[str],
    ) -> None:
        self.model, self._options, self._untied = model.clone(), options, untied
        self.layers: dict[str, Layer] = {}
        self.noises: dict[str, dict[str, float]] = {}
        """By layer: its variants, and how much error each adds, relative to the others."""
        self.left: dict[str, tuple[str, str]] = {}
        """The operator and the reason, for layers that have to stay as they are."""
        self._find_layers()
        watched = {n: axis for each in self.layers.values() for n, axis in each.watched().items()}
        seen = observe(model, watched, samples, bench) if watched else {}
        if options.device == "cpu" and equalize(self.model.graph, seen):
            seen = observe(self.model, watched, samples, bench)
        for at, layer in self.layers.items():
            if not all(name in seen and seen[name].is_usable for name in layer.watched()):
                self.leave(at, "the samples give it no finite input")
            elif options.device == "cpu":
                self.noises[at] = layer.calibrate(seen)
            elif all(fits_half(seen[name]) for name in layer.watched()):
                self.noises[at] = {HALF: 1}
            else:
                self.leave(at, "its values are too large for float16")

    def leave(self, at: str, reason: str) -> None:
        self.left[at] = self.layers[at].operator, reason

    def build(self, variants: Mapping[str, str]) -> tuple[ir.Model, Log]:
        """`variants` says which layers to lower, and how."""
        return self.rewrite(
            self.model.clone(),
            variants,
            lambda layer, node, g: layer.lower(node, g, variants[layer.at]),
        )

    def rewrite(
        self, model: ir.Model, places: Collection[str], lower: Lower, choose: Choose | None = None
    ) -> tuple[ir.Model, Log]:
        """Edits `model`, once at each of these layers."""
        for value in ir.convenience.create_value_mapping(model.graph).values():
            value.meta.pop("facts", None)  # Their symbols are those of an earlier run.
        pending = {
            n: self.layers[at] for n in model.graph if (at := n.outputs[0].name) in places and at
        }

        def rule_for(name: str) -> Rule:
            def apply(node: ir.Node, g: Builder) -> Successors:
                if node not in pending or pending[node].rule != name:
                    raise NoMatch
                g.declare(operands(node)[0], ir.DataType.FLOAT, None)  # Like its weights.
                successors = lower(pending[node], node, g)
                if choose is None:
                    del pending[node]
                return successors

            apply.__doc__ = _SUMMARY
            return Rule(name, apply, None, pending.__contains__, Phase.LOWER, None, True, False)

        rules = [rule_for(kind.rule) for kind in (Products, Convolution)]
        return rewrite(model, rules, self._options, Restrictions(untied=self._untied), choose)

    def _find_layers(self) -> None:
        graph = self.model.graph
        fragile, taken, spill = _before_jumps(graph), set[str](), Spill()
        nodes = [node for node in graph if is_convolution(node) or product_at(node)]
        allowed = {str(node.outputs[0].name) for node in nodes if node not in fragile}
        for node in nodes:
            if (at := str(node.outputs[0].name)) not in allowed:
                self.left[at] = node.op_type, f"the least error could tip a later {fragile[node]}"
            elif at not in taken:
                layer = (
                    Convolution(node) if is_convolution(node) else Products(node, allowed, spill)
                )
                self.layers[at] = layer
                taken.update(layer.members)


def _before_jumps(graph: ir.Graph) -> dict[ir.Node, str]:
    """Nodes whose values reach an operator that is not continuous, such as a duration's Ceil.

    A few samples cannot show how often an error would tip it, and a tip has no bound.
    """
    found: dict[ir.Node, str] = {}
    for node in reversed(graph):
        jump = found.get(node) or next(filter(None, map(_jump, _with_inner(node))), None)
        if jump and node.op_type not in _BLIND_TO_ROUNDING:
            for value in (*operands(node), *captures(node)):
                if source := value.producer():
                    found.setdefault(source, jump)
    return found


def _with_inner(node: ir.Node) -> list[ir.Node]:
    return [node, *(inner for body in bodies(node) for inner in body.all_nodes())]


def _jump(node: ir.Node) -> str | None:
    if node.op_type == "Cast" and ir.DataType(param(node, "to")).is_integer():
        given = facts(operands(node)[0]).dtype
        return "Cast to integers" if given is None or given.is_floating_point() else None
    return node.op_type if node.op_type in _JUMPS else None
