"""Searches for a way to spell an operator in those that the user allows.

One rewrite goes all the way down, and folding makes no operator that is not allowed, so the two
cannot undo each other.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import onnx_ir as ir

from foldry.graph.facts import NotKnown, facts, operand, operands
from foldry.graph.operators import captures, kind, opset_of, signature_of
from foldry.graph.usage import is_read
from foldry.rewriting import Builder, NearMiss, NoMatch, expect, require, rule
from foldry.rules.decompose.definitions import by_definition
from foldry.rules.decompose.identities import IDENTITIES, Route

Results = list[ir.Value | None]
_SCAFFOLDING = ("CastLike", "Constant", "Identity")
"""What definitions are full of. It is taken out even where allowed, to show the constants."""


@rule("decompose.to-allowed", asked_by=lambda options: options.allow_ops is not None)
def to_allowed(node: ir.Node, g: Builder) -> Results:
    """An operator that `allow_ops` does not list -> operators that it does."""
    expect(not g.workspace.target.allows(kind(node)))
    require(
        kind(node) != "Identity" or not node.outputs[0].is_graph_output(),
        "it gives an output its name",
    )
    # Folding has had its chance at a constant node, so its parts must not count on folding.
    return _Search(g, will_fold=not facts(node.outputs[0]).fixed).lower(node, ())


class _Search:
    """What a failed route built stays in the builder, unread, and is dropped with the rewrite."""

    def __init__(self, g: Builder, will_fold: bool) -> None:
        self._g, self._will_fold = g, will_fold

    def lower(self, node: ir.Node, path: tuple[str, ...]) -> Results:
        """Take the first route that ends well. `path` has the operators being spelled out."""
        path = (*path, kind(node))
        needs, reasons = [], []
        for route in (*IDENTITIES.get(kind(node), ()), by_definition):
            try:
                results, missing = self._follow(route, node, path)
            except NearMiss as miss:
                reasons.append(str(miss))
            except NotKnown:
                reasons.append("its shapes or parameters are not known before it runs")
            except NoMatch:
                pass
            else:
                if not missing:
                    return results
                needs.append(" and ".join(sorted(missing)))
        if needs:
            raise NearMiss(f"it needs {', or '.join(dict.fromkeys(needs))}")
        raise NearMiss(reasons[0] if reasons else "it has no definition in other operators")

    def _follow(
        self, route: Route, node: ir.Node, path: tuple[str, ...]
    ) -> tuple[Results, set[str]]:
        """The route's results, and the operators in it that can neither stay nor be lowered."""
        nodes, start = self._g.nodes, len(self._g.nodes)
        built = route(node, self._g)
        results: Results = [built] if isinstance(built, ir.Value) else list(built)
        ordered = []
        for step in nodes[start:]:
            mark = len(nodes)
            self._g.workspace.inference.infer(step)
            for old, new in zip(step.outputs, self._simplify(step, path), strict=False):
                if new is not None:
                    self._g.workspace.inference.carry_over(old, new)
                    for user, position in old.uses():
                        user.replace_input_with(position, new)
                    results = [new if value is old else value for value in results]
            ordered += [step, *nodes[mark:]]
        nodes[start:] = ordered
        pairs = zip(node.outputs, results, strict=False)
        wanted = [new for old, new in pairs if node.graph is None or is_read(old)]
        return results, {kind(n) for n in _needed(ordered, wanted) if not self._may_stay(n)}

    def _simplify(self, step: ir.Node, path: tuple[str, ...]) -> Results:
        known = facts(step.outputs[0])
        entries = [None] if known.elements is None else known.elements.flat
        if len(step.outputs) == 1 and all(isinstance(entry, int) for entry in entries):
            return [self._g.constant(known.elements, known.dtype)]
        if kind(step) not in path and (kind(step) in _SCAFFOLDING or not self._may_stay(step)):
            with suppress(NearMiss):
                return self.lower(step, path)
        return []

    def _may_stay(self, step: ir.Node) -> bool:
        if not _fits_opset(step):
            return False
        target = self._g.workspace.target
        decider = operand(step, 0) if kind(step) == "If" else step.outputs[0]
        if self._will_fold and facts(decider).fixed:
            return True
        typed = operands(step)[kind(step) == "Where" :]
        dtype = facts(typed[0]).dtype if typed else None
        return target.allows(kind(step)) and not target.objection(step.domain, step.op_type, dtype)


def _fits_opset(step: ir.Node) -> bool:
    """Whether a node written for any opset means the same in the model's."""
    if (known := signature_of(step)) is None or len(step.inputs) > known.schema.max_input:
        return False
    if kind(step) in ("Max", "Mean", "Min", "Sum") and opset_of(step) < 8:  # No broadcasting yet.
        return len({facts(value).shape for value in operands(step)}) == 1
    return step.attributes.keys() <= known.attributes.keys()


def _needed(nodes: Sequence[ir.Node], results: Iterable[ir.Value | None]) -> list[ir.Node]:
    read, needed = set(results), []
    for node in reversed(nodes):
        if not read.isdisjoint(node.outputs):
            read.update(node.inputs, captures(node))
            needed.append(node)
    return needed
