"""How much each layer, lowered alone, harms the outputs.

One model holds every layer both ways, and an extra input says which to lower. That saves loading
a model for each layer.
"""

import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import onnx_ir as ir

from foldry import runtime
from foldry.precision.bench import Bench
from foldry.precision.closeness import Budget, Outputs
from foldry.precision.layer import Layer, Successors
from foldry.precision.lowering import Lowering
from foldry.rewriting.builder import Builder
from foldry.runtime import Feeds, Session

_SWITCH = "foldry: the layer to lower"
_NONE = -1
_SECONDS = 15


def harms(
    lowering: Lowering,
    variants: Mapping[str, str],
    samples: Sequence[Feeds],
    bench: Bench,
    budget: Budget,
    say: Callable[[str], None],
) -> dict[str, float]:
    """On one sample, and on further ones for as long as there is time."""
    model = _switchable(lowering, variants)
    session = bench.open(model)
    # Each run draws new random numbers, so a twin has to keep step.
    twin = bench.open(model) if bench.draws else None
    totals, started, rounds = dict.fromkeys(variants, 0.0), time.monotonic(), 0
    for feeds in samples:
        say(f"Probing {len(variants)} layers on sample {rounds + 1}")
        expected = [] if twin else _run(session, feeds, _NONE)
        for number, at in enumerate(variants):
            expected = _run(twin, feeds, _NONE) if twin else expected
            totals[at] += budget.harm(expected, _run(session, feeds, number))
        rounds += 1
        if (time.monotonic() - started) * (rounds + 1) / rounds > _SECONDS:
            break
    return {at: total / rounds for at, total in totals.items()}


def _run(session: Session, feeds: Feeds, layer: int) -> Outputs:
    return runtime.bind(session, {**feeds, _SWITCH: np.array(layer, np.int32)})()


def _switchable(lowering: Lowering, variants: Mapping[str, str]) -> ir.Model:
    model, numbers = lowering.model.clone(), {at: number for number, at in enumerate(variants)}
    model.graph.inputs.append(switch := ir.val(_SWITCH, ir.DataType.INT32, []))

    def both_ways(layer: Layer, node: ir.Node, g: Builder) -> Successors:
        successors: Successors = {}

        def lowered() -> list[ir.Value]:
            successors.update(layer.lower(node, g, variants[layer.at]))
            return list(successors.values())

        then = g.body([], lowered)
        kept = [g.op("Identity", old) for old in successors]
        is_on = g.op("Equal", switch, numbers[layer.at])
        results = g.multi_op(
            "If", len(kept), is_on, then_branch=then, else_branch=g.body([], lambda: kept)
        )
        return dict(zip(successors, results, strict=True))

    return lowering.rewrite(model, variants, both_ways)[0]
