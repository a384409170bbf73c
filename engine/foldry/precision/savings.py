"""The time that each variant of each layer saves, as measured here."""

from collections.abc import Callable
from pathlib import Path

from foldry.choosing import Chooser
from foldry.graph_result import summarize
from foldry.precision.lowering import Lowering
from foldry.rewriting import edit
from foldry.rewriting.proposal import Proposal
from foldry.rewriting.rule import NearMiss, Undecided
from foldry.runtime import Feeds
from foldry.sites import Site
from foldry_schemas.options import Options

_TIMES_THE_USUAL_SEARCH = 3


def savings(
    lowering: Lowering, feeds: Feeds, options: Options, scratch: Path
) -> dict[str, dict[str, float]]:
    """Milliseconds, by layer and variant. Layers that gain nothing go to `lowering.left`."""
    seconds = {"search_seconds": _TIMES_THE_USUAL_SEARCH * options.search_seconds}
    weight_bytes = summarize(lowering.model, "onnx").weight_bytes
    # Its neighbours may be lowered too, so a layer is not charged for converting to their layout.
    chooser = Chooser(
        [feeds], weight_bytes, options.model_copy(update=seconds), scratch, alone=True
    )
    found: dict[str, dict[str, float]] = {}

    def measure(site: Site, question: Undecided, build: Callable[[str], Proposal]) -> None:
        untimed, reason = chooser.untimed, "it is no faster in lower precision"
        if (choice := chooser.time(site, question, build)) and choice.trials:
            faster = [trial for trial in choice.trials if trial.speedup.verdict == "faster"]
            before = min((trial.before_ms for trial in faster), default=0)
            found[site.at] = {t.variant: before * (1 - 1 / t.speedup.ratio) for t in faster}
        elif chooser.untimed > untimed:
            reason = "--search-seconds ran out before it was timed"
        else:
            reason = _objection(question, build)
        if not found.get(site.at):
            found.pop(site.at, None)
            lowering.leave(site.at, reason)

    lowering.rewrite(
        lowering.model.clone(),
        lowering.noises,
        lambda layer, node, g: layer.lower(node, g, g.choose(*lowering.noises[layer.at])),
        measure,
    )
    return found


def _objection(question: Undecided, build: Callable[[str], Proposal]) -> str:
    try:
        edit.discard(build(question.variants[0]).g)
    except NearMiss as miss:
        return str(miss)
    return "it cannot be timed by itself"
