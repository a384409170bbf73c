"""Finds out which WHILE loops the rules will remove. The others are sealed and stay."""

import onnx_ir as ir

from foldry import rules
from foldry.foreign.origins import source_of
from foldry.foreign.tflite.reading.function import FunctionReader, is_plain
from foldry.foreign.tflite.subgraphs import Operator, Subgraph
from foldry.rewriting.driver import Restrictions, rewrite
from foldry.rewriting.target import Objection
from foldry.sites import Site
from foldry_schemas.options import Options

_RULE = "recurrence.loop"
_NOT_FLOAT = "the loop has quantized or other tensors, and Circle's GRU takes only float32"
_UNKNOWN = "the loop has operators that Foldry does not know"


def removable_loops(
    graphs: list[Subgraph], graph: Subgraph, options: Options, objection: Objection
) -> tuple[set[Operator], dict[Site, str]]:
    """The loops that go, and why the others stay."""
    loops = {source for source in graph.operators if source.kind == "WHILE" and source.outputs}
    chosen = [r for r in rules.select(options) if r.name.startswith(("fold.", "recurrence."))]
    if not any(rule.name == _RULE for rule in chosen):
        return set(), {}
    reasons = {
        loop: _NOT_FLOAT
        for loop in loops
        if not all(map(is_plain, graphs[loop.option("bodySubgraphIndex")].operators))
    }
    # A loop that is sealed may hide from the next one what that needs to know.
    while candidates := loops - reasons.keys():
        model = FunctionReader(graphs, candidates).model("trial", graph)
        model, log = rewrite(model, chosen, options, Restrictions(objection=objection))
        kept = {
            loop: _reason(node, log.near_misses)
            for node in model.graph
            if isinstance(loop := source_of(node), Operator) and loop in candidates
            if node.op_type in ("Loop", "WHILE")
        }
        if not kept:
            break
        reasons |= kept
    ordered = [loop for loop in graph.operators if reasons.get(loop)]
    return candidates, {Site(_RULE, loop.outputs[0].name): reasons[loop] for loop in ordered}


def _reason(node: ir.Node, near_misses: dict[Site, str]) -> str:
    return _UNKNOWN if node.domain else near_misses.get(Site(_RULE, str(node.outputs[0].name)), "")
