"""What is done alike to the original and to a candidate, so that both can run and be compared."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, product

import onnx_ir as ir

from foldry.checking.draws import Draws
from foldry.checking.graphs import drop_dead_nodes, inline, live_nodes
from foldry.checking.guesses import PLACEHOLDER, guesses
from foldry.checking.pairing import pair, signature
from foldry.checking.stand_ins import StandIn
from foldry.checking.unrunnable import find_unrunnable, with_descendants, with_types

_MIXED_GUESSES = 16


@dataclass(frozen=True)
class Harness:
    draws: Draws
    whole: Sequence[StandIn] = ()
    """For main-graph nodes that go with all that they hold. The rewriter must not touch these."""
    opaque: Sequence[StandIn] = ()
    """For operators of unknown domains, wherever they are once functions are inlined."""
    obstacles: Sequence[str] = ()

    @property
    def frozen(self) -> frozenset[str]:
        return frozenset(v.name for s in self.whole for v in s.original.outputs if v.name)

    @property
    def is_stateful(self) -> bool:
        """Whether a run's results depend on the runs before it."""
        return bool(self.draws or self.obstacles)

    def apply(self, model: ir.Model) -> tuple[ir.Model, dict[str, str]]:
        """The model to run, and which of its outputs holds each result to compare."""
        compared: dict[str, ir.Value] = {}
        outputs = {f"output {value.name!r}": str(value.name) for value in model.graph.outputs}
        if self.obstacles:
            model = model.clone()
            model.opset_imports.setdefault("", 13)
            drop_dead_nodes(model)
            self._replace(model, _by_name(self.whole, model), compared)
            drop_dead_nodes(inline(model))
            self._replace(model, self._paired_opaque(model), compared)
        return self.draws.fix(model), outputs | {k: str(v.name) for k, v in compared.items()}

    def _paired_opaque(self, model: ir.Model) -> Iterator[tuple[ir.Node, StandIn]]:
        originals = [stand_in.original for stand_in in self.opaque]
        kinds = {(node.domain, node.op_type) for node in originals}
        nodes = [n for n in live_nodes(model.graph) if (n.domain, n.op_type) in kinds]
        paired = pair(originals, nodes)
        return ((node, self.opaque[paired[node]]) for node in nodes if node in paired)

    @staticmethod
    def _replace(
        model: ir.Model, pairs: Iterator[tuple[ir.Node, StandIn]], compared: dict[str, ir.Value]
    ) -> None:
        # In graph order, an operand has its final producer by the time it becomes an output.
        for node, stand_in in list(pairs):
            for label, value in stand_in.replace(node, model.graph).items():
                compared[label] = value
                if not value.is_graph_output():
                    model.graph.outputs.append(value)


def harnesses(original: ir.Model) -> Iterator[Harness]:
    """The ways to try running a model, starting with the one that checks most."""
    draws = Draws(original)
    yield Harness(draws)
    found = find_unrunnable(original)
    if not found.names:
        return
    obstacles, typed = sorted(found.names), with_types(original.clone())
    whole = [node for i, node in enumerate(typed.graph) if i in found.untouchable]
    rest = original.clone()
    names = {node.outputs[0].name for node in whole}
    for node in rest.graph:
        if node.outputs[0].name in names:  # Hide what it holds.
            node.domain, node.op_type = "foldry", "Whole"
            node.attributes.clear()
    rest.opset_imports["foldry"] = 1
    inlined = with_types(inline(rest)).graph
    opaque = [node for node in inlined.all_nodes() if (node.domain, node.op_type) in found.unknown]
    nodes = [*whole, *opaque]
    options = [[guesses(node, v, typed.graph) for v in node.outputs] for node in nodes]
    kinds = list(dict.fromkeys(node.op_type for node in nodes))
    tried = set()
    for choice in _choices(len(kinds), max((len(g) for each in options for g in each), default=1)):
        picks = tuple(
            tuple(g[min(choice[kinds.index(node.op_type)], len(g) - 1)] for g in each)
            for node, each in zip(nodes, options, strict=True)
        )
        if picks not in tried:
            tried.add(picks)
            stand_ins = [
                StandIn(node, pick, str(i), mixes=node.graph not in (typed.graph, inlined))
                for i, (node, pick) in enumerate(zip(nodes, picks, strict=True))
            ]
            yield Harness(draws, stand_ins[: len(whole)], stand_ins[len(whole) :], obstacles)
    beyond = with_descendants(typed.graph, found.holders)
    placeholders = [
        StandIn(node, [PLACEHOLDER] * len(node.outputs), str(i))
        for i, node in enumerate(typed.graph)
        if i in beyond
    ]
    yield Harness(draws, placeholders, (), obstacles)


def _choices(kinds: int, options: int) -> Iterator[tuple[int, ...]]:
    """Which guess each kind of operator takes: first the same for all, then mixed."""
    alike = ((option,) * kinds for option in range(options))
    return chain(alike, islice(product(range(options), repeat=kinds), _MIXED_GUESSES))


def _by_name(stand_ins: Sequence[StandIn], model: ir.Model) -> Iterator[tuple[ir.Node, StandIn]]:
    named = {stand_in.original.outputs[0].name: stand_in for stand_in in stand_ins}
    for node in model.graph:
        stand_in = named.get(node.outputs[0].name)
        if stand_in and signature(stand_in.original) == signature(node):
            yield node, stand_in
