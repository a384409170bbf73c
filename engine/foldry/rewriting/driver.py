"""Applies rules to a model, phase by phase, until none matches."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import onnx_ir as ir

from foldry.collector import collector_paused
from foldry.graph.facts import NotKnown
from foldry.graph.nesting import all_nodes
from foldry.graph.operators import bodies, kind, signature_of
from foldry.graph.usage import uses
from foldry.rewriting import edit
from foldry.rewriting.drawing import Observer
from foldry.rewriting.match import expect
from foldry.rewriting.proposal import Proposal, propose
from foldry.rewriting.rule import NearMiss, NoMatch, Phase, Rule, Undecided
from foldry.rewriting.target import Objection
from foldry.rewriting.workspace import Workspace
from foldry.sites import Log, Site
from foldry_schemas.options import Options

_REWRITES_PER_NODE = 200
"""Far more than any model needs: rules that undo each other must not hang a job."""

Choose = Callable[[Site, Undecided, Callable[[str], Proposal]], str | None]
"""Says which variant to apply at a site, given a way to build each."""


@dataclass(frozen=True)
class Restrictions:
    frozen: Collection[str] = frozenset()
    """Results of nodes to leave untouched, because they cannot be checked."""
    blocked: Collection[Site] = frozenset()
    disabled: Collection[str] = frozenset()
    """Names of rules to leave out everywhere."""
    decisions: Mapping[Site, str | None] = field(default_factory=dict)
    limit: int | None = None
    """Stop after this many rewrites, to find the first that is wrong."""
    untied: frozenset[str] = frozenset()
    """Names of input dimensions that the samples show to be unequal."""
    objection: Objection | None = None


@collector_paused()
def rewrite(
    model: ir.Model,
    rules: Sequence[Rule],
    options: Options,
    restrictions: Restrictions | None = None,
    choose: Choose | None = None,
) -> tuple[ir.Model, Log]:
    """Rewrite the model in place. The same arguments always give the same result."""
    restrictions = restrictions or Restrictions()
    rules = [rule for rule in rules if rule.name not in restrictions.disabled]
    driver = _Driver(model, options, restrictions, choose)
    for phase in Phase:
        if any(rule.phase == phase for rule in rules):
            driver.run([rule for rule in rules if rule.phase in (Phase.FOLD, phase)])
    return driver.finish()


class _Driver:
    def __init__(
        self, model: ir.Model, options: Options, restrictions: Restrictions, choose: Choose | None
    ) -> None:
        self._workspace = Workspace(model, options, restrictions.untied, restrictions.objection)
        self._restrictions, self._choose = restrictions, choose
        self._log = Log()
        self._near_misses: dict[ir.Node, dict[str, str]] = {}
        self._limit = restrictions.limit
        if self._limit is None:
            nodes = sum(1 for _ in all_nodes(model))
            self._limit = _REWRITES_PER_NODE * (nodes + 100)
        self._inferred: set[ir.Node] = set()
        self._settled: set[ir.Node] = set()
        """Nodes that no folding rule matched, and around which nothing has changed since."""

    def run(self, rules: list[Rule]) -> None:
        self._rules = rules
        self._by_kind: dict[tuple[str, bool], list[Rule]] = {}
        done = None
        while done != len(self._log.applied):
            done = len(self._log.applied)
            self._workspace.start_sweep()
            self._sweep(self._workspace.model.graph)

    def finish(self) -> tuple[ir.Model, Log]:
        model = self._workspace.model
        for node, reasons in self._near_misses.items():
            if node.graph is not None:
                self._log.near_misses |= {_site(r, node): why for r, why in reasons.items()}
        if self._log.applied:
            edit.remove_unread(v for graph in model.graphs() for v in graph.initializers.values())
            edit.remove_uncalled_functions(model)
        return model, self._log

    def _sweep(self, graph: ir.Graph) -> None:
        """Visit the nodes in order, and each replacement's nodes as soon as they are made."""
        self._out_of_order = False
        self._workspace.passed.append(passed := set[ir.Node]())
        pending, frozen = list(reversed(graph)), self._restrictions.frozen
        while pending:
            node = pending.pop()
            if node.graph is None or not node.outputs:
                continue
            if node not in self._inferred:
                self._infer(node)
            if not frozen or not any(value.name in frozen for value in node.outputs):
                pending += reversed(self._visit(node))
                passed.add(node)
        self._workspace.passed.pop()
        if self._out_of_order:
            graph.sort()

    def _infer(self, node: ir.Node) -> None:
        self._inferred.add(node)
        if self._workspace.inference.infer(node):
            for value in node.outputs:
                self._disturb(value.consumers())
        for body in bodies(node):
            self._settled.difference_update(body.all_nodes())

    def _disturb(self, nodes: Collection[ir.Node]) -> None:
        self._inferred.difference_update(nodes)
        self._settled.difference_update(nodes)

    def _visit(self, node: ir.Node) -> list[ir.Node]:
        if len(self._log.applied) == self._limit:
            return []
        for rule in self._rules_for(node):
            if (rule.when is None or rule.when(node)) and (
                made := self._attempt(rule, node)
            ) is not None:
                return made
        self._settled.add(node)
        for body in bodies(node):
            if signature_of(node) is not None:
                done, out_of_order = len(self._log.applied), self._out_of_order
                self._sweep(body)
                self._out_of_order = out_of_order
                if done != len(self._log.applied):
                    self._disturb([node])
        return []

    def _rules_for(self, node: ir.Node) -> list[Rule]:
        key = name, settled = kind(node), node in self._settled
        if (rules := self._by_kind.get(key)) is None:
            rules = self._by_kind[key] = [
                rule
                for rule in self._rules
                if (rule.on is None or name in rule.on)
                and not (settled and rule.phase == Phase.FOLD and rule.local)
            ]
        return rules

    def _attempt(self, rule: Rule, node: ir.Node) -> list[ir.Node] | None:
        blocked = self._restrictions.blocked
        if blocked and _site(rule.name, node) in blocked:
            return None
        try:
            proposal = self._propose(rule, node)
        except NearMiss as miss:
            self._near_misses.setdefault(node, {})[rule.name] = str(miss)
        except (NoMatch, NotKnown):
            if node in self._near_misses:
                self._near_misses[node].pop(rule.name, None)
        except Exception as error:  # Nothing has changed yet, so the job can go on without it.
            self._log.faults[_site(rule.name, node)] = f"the rule failed: {error!r}"
        else:
            self._log.applied.append(_site(rule.name, node))
            observer = None if rule.name in self._log.drawings else Observer(node, proposal)
            made = self._commit(node, proposal)
            if observer:
                self._log.drawings[rule.name] = observer.draw(rule.summary)
            return made
        return None

    def _propose(self, rule: Rule, node: ir.Node) -> Proposal:
        try:
            return propose(self._workspace, rule, node)
        except Undecided as undecided:
            question, site = undecided, _site(rule.name, node)
        # A successor inherits the name of its site, and is not decided about again.
        expect(site not in self._log.decisions)
        build = partial(propose, self._workspace, rule, node)
        variant = self._restrictions.decisions.get(site, question.untimed)
        if variant is not None and variant not in question.variants:
            variant = question.untimed
        if self._choose and node.graph is self._workspace.model.graph:
            variant = self._choose(site, question, build)
        self._log.decisions[site] = variant
        expect(variant is not None)
        return build(variant)

    def _commit(self, node: ir.Node, proposal: Proposal) -> list[ir.Node]:
        g, pairs, in_order = proposal
        self._out_of_order |= not in_order
        for old in pairs:
            self._disturb(old.consumers())
        self._inferred.update(g.nodes)
        for survivor in edit.commit(node, pairs, g):
            # A value that has lost a reader may now be private to another.
            if len(readers := uses(survivor)) <= 2:
                self._settled.difference_update(use.node for use in readers)
        return g.nodes if node.graph is None or g.nodes else [node]


def _site(rule: str, node: ir.Node) -> Site:
    return Site(rule, next((value.name for value in node.outputs if value.name), ""))
