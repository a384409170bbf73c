"""Running one model on the cases, and comparing its results with the expected ones."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx_ir as ir

from foldry.checking.compare import Difference, compare
from foldry.checking.graphs import inlined_graph
from foldry.checking.reference import Bench, Case
from foldry.checking.regions import Regions
from foldry.checking.running import RejectedError, Runner
from foldry.checking.tolerance import Tolerance, coarsest_on_the_way, tolerance_for
from foldry_schemas.options import Device, Options

Tolerances = Mapping[str, Tolerance]


def tolerances_for(
    model: ir.Model, observed: Mapping[str, str], cases: Sequence[Case], options: Options
) -> Tolerances:
    """The tolerance of each result of the original, by its label."""
    coarsest = coarsest_on_the_way(inlined_graph(model))
    return {
        label: tolerance_for(
            [case.expected[label] for case in cases],
            coarsest.get(name, 0.0),
            options.rtol,
            options.atol,
        )
        for label, name in observed.items()
    }


def differences(
    bench: Bench,
    path: Path,
    observed: dict[str, str],
    cases: Sequence[Case],
    tolerances: Tolerances,
    *,
    optimized: bool,
    device: Device = "cpu",
) -> Iterator[Difference]:
    """One difference for each case, worked out only when it is asked for."""
    try:
        runner = bench.load(path, observed, optimized=optimized, device=device)
    except RejectedError as error:
        yield from [Difference(f"the model does not load: {error}", ran=False)] * len(cases)
        return
    for case in cases:
        yield _difference(runner, case, tolerances)


def difference_in_regions(bench: Bench, candidate: ir.Model, cases: Iterable[Case]) -> Difference:
    """Hold each rewritten region to the tolerance. The candidate must be in its harness.

    The original's intermediate values are many, so only those of one case are kept at a time.
    """
    regions, worst = Regions(bench.original, candidate), Difference()
    runners: list[Runner] = []
    if not regions.exits:
        return worst
    try:
        with bench.stage.file(regions.original) as path:
            truth = bench.load(path, regions.borders, optimized=False)
        for case in cases:
            values = truth.run(case.feeds, case.patience)
            if not all(isinstance(value, np.ndarray) for value in values.values()):
                return Difference("a rewritten region borders on a value that is not a tensor")
            if not runners:
                with bench.stage.file(regions.model(values)) as path:
                    runners = [
                        bench.load(path, regions.exits, optimized=on) for on in (False, True)
                    ]
            expected = {label: values[name] for label, name in regions.exits.items()}
            part = replace(case, feeds={**case.feeds, **regions.feeds(values)}, expected=expected)
            tolerances = tolerances_for(regions.original, regions.exits, [part], bench.options)
            worst = Difference.worst([worst, *(_difference(r, part, tolerances) for r in runners)])
            if worst.complaint:
                break
    except RejectedError as error:
        return Difference(f"the rewritten regions do not run on their own: {error}")
    return worst


def _difference(runner: Runner, case: Case, tolerances: Tolerances) -> Difference:
    try:
        results = runner.run(case.feeds, case.patience)
    except RejectedError as error:
        return Difference(f"the model fails on {_describe(case)}: {error}", ran=False)
    found = []
    for label, got in results.items():
        difference = compare(got, case.expected[label], tolerances[label])
        if difference.complaint:
            complaint = f"{label} {difference.complaint} on {_describe(case)}"
            difference = replace(difference, complaint=complaint)
        found.append(difference)
    return Difference.worst(found)


def _describe(case: Case) -> str:
    shapes = [
        f"{name} {list(value.shape)}"
        for name, value in case.feeds.items()
        if isinstance(value, np.ndarray)
    ]
    listed = ", ".join([*shapes[:3], "…"] if len(shapes) > 3 else shapes)
    return f"{case.title} ({listed})" if listed else case.title
