"""`--allow-ops`: the verdict, once decomposition has done what it can."""

import onnx_ir as ir

from foldry.graph.operators import kind
from foldry.sites import Log
from foldry_schemas.errors import FoldryError
from foldry_schemas.options import Options


def require_allowed(model: ir.Model, log: Log, options: Options) -> None:
    """Raise if operators remain that `allow_ops` does not list."""
    if options.allow_ops is None:
        return
    refusals = (log.near_misses | log.faults).items()
    reasons = {site.at: why for site, why in refusals if site.rule.startswith("decompose.")}
    left: dict[str, list[ir.Node]] = {}
    for node in model.graph.all_nodes():
        if kind(node) not in options.allow_ops:
            left.setdefault(kind(node), []).append(node)
    if left:
        listed = "; ".join(_describe(name, nodes, reasons) for name, nodes in sorted(left.items()))
        raise FoldryError(
            "cannot-comply",
            f"These operators cannot be decomposed into the allowed ones: {listed}. "
            "Add them, or what they need, to --allow-ops.",
        )


def _describe(name: str, nodes: list[ir.Node], reasons: dict[str, str]) -> str:
    results = [value.name for node in nodes for value in node.outputs if value.name]
    explained = next((at for at in results if at in reasons), next(iter(results), ""))
    why = reasons.get(explained, "its decomposition was skipped or rolled back")
    return f"{name} ({len(nodes)}, as at {explained!r}): {why}"
