"""The rules for functions of loops, in the order in which they run."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from foldry.loops.indices import simplify_indices
from foldry.loops.ir import Block, Body, For, Function, Load
from foldry.loops.rules.epilogue import fuse_reductions
from foldry.loops.rules.group import Group
from foldry.loops.rules.nest import fused_nest, phases
from foldry.loops.rules.per_step import clipped_at_each_step
from foldry.sites import Log, Site

Allowed = Callable[[Site], bool]
PER_STEP = "fuse.epilogue-per-step"
_EPILOGUE = "fuse.epilogue"
_INDICES = "fold.indices"


@dataclass(frozen=True)
class LoopRule:
    name: str
    rewrite: Callable[[Function, Allowed, Log], Function]
    changes_results: bool = False

    @property
    def default(self) -> bool:
        """A rule that changes results runs only when it is named."""
        return not self.changes_results

    @property
    def family(self) -> str:
        return self.name.partition(".")[0]

    @property
    def summary(self) -> str:
        return " ".join((self.rewrite.__doc__ or "").split())


def _fuse_per_step(function: Function, allowed: Allowed, log: Log) -> Function:
    """TensorIR: start a sum from its bias and clip it at every step, as TVM's fusion does. This
    changes results."""

    def fuse(group: Group, around: Sequence[For]) -> Body:
        return fused_nest(clipped_at_each_step(group), around)

    return fuse_reductions(function, fuse, PER_STEP, allowed, log)


def _fuse_epilogue(function: Function, allowed: Allowed, log: Log) -> Function:
    """TensorIR: run element-wise blocks inside the reduction that feeds them, once it is complete,
    and shrink the buffer between them to an accumulator or a row."""
    return fuse_reductions(function, fused_nest, _EPILOGUE, allowed, log)


def _fold_indices(function: Function, allowed: Allowed, log: Log) -> Function:
    """TensorIR: simplify indices and conditions, with the bounds that the loops give."""
    site = Site(_INDICES, function.name)
    if not allowed(site) or (simpler := simplify_indices(function)) == function:
        return function
    if site not in log.applied:
        log.applied.append(site)
    return simpler


_FOLD = LoopRule(_INDICES, _fold_indices)
RULES = (
    LoopRule(PER_STEP, _fuse_per_step, changes_results=True),
    _FOLD,
    LoopRule(_EPILOGUE, _fuse_epilogue),
)


def apply_rules(
    function: Function, names: Collection[str], blocked: Collection[Site] = ()
) -> tuple[Function, Log]:
    """Apply the rules of these names, except at `blocked`: `function` or `function.buffer`."""
    log = Log()
    # Folding shows which elements an epilogue reads, and then tidies the indices that fusion makes.
    for rule in (*RULES, _FOLD):
        if rule.name in names:
            function = rule.rewrite(function, lambda site: site not in blocked, log)
    return function, log


def per_step_reference(function: Function, applied: Collection[Site]) -> Function:
    """What the original should compute once the per-step rule is applied at these sites.

    Loops keep their order and the reduction its whole buffer. Other rules' sites change nothing.
    """

    def unfused(group: Group, around: Sequence[For]) -> Body:
        store, loops = group.reduction.store, group.reduction.loops
        body = phases(clipped_at_each_step(group), Load(store.buffer, store.indices), loops, around)
        return (Block(f"{group.reduction.name}_per_step", (), body),)

    return fuse_reductions(function, unfused, PER_STEP, applied.__contains__, Log())
