"""Running one model on the cases, and comparing its results with the expected ones."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from foldry.checking.compare import Difference, compare
from foldry.checking.graphs import inlined_graph
from foldry.checking.reference import Bench, Case
from foldry.checking.regions import Regions
from foldry.checking.running import Outputs, RejectedError, Runner
from foldry.checking.tolerance import Tolerance, coarsest_on_the_way, tolerance_for, usual_magnitude
from foldry_schemas.options import Device, Options

Tolerances = Mapping[str, Tolerance]


class _Comparison(NamedTuple):
    label: str
    case: str
    got: Any
    expected: Any
    tolerance: Tolerance

    def difference(self) -> Difference:
        found = compare(self.got, self.expected, self.tolerance)
        if found.complaint:
            return replace(found, complaint=f"{self.label} {found.complaint} on {self.case}")
        return found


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

    The original's intermediate values are many, so only those of one case are kept at a time. A
    value that misses waits for the other cases, which tell its usual magnitude.
    """
    regions, found = Regions(bench.original, candidate), list[Difference]()
    magnitudes, missed = defaultdict[str, list[float]](list), list[_Comparison]()
    try:
        for part, results in _run_regions(bench, regions, cases):
            tolerances = tolerances_for(regions.original, regions.exits, [part], bench.options)
            for label, tolerance in tolerances.items():
                magnitudes[label].append(tolerance.magnitude)
            for each in (c for got in results for c in _comparisons(got, part, tolerances)):
                if (difference := each.difference()).complaint:
                    missed.append(each)
                else:
                    found.append(difference)
    except RejectedError as error:
        return Difference(f"the rewritten regions do not run on their own: {error}")
    for each in missed:
        tolerance = replace(each.tolerance, magnitude=usual_magnitude(magnitudes[each.label]))
        found.append(each._replace(tolerance=tolerance).difference())
    return Difference.worst(found)


def _run_regions(
    bench: Bench, regions: Regions, cases: Iterable[Case]
) -> Iterator[tuple[Case, list[Outputs]]]:
    """Each case at the regions' borders, and their results with optimizations off and on."""
    if not regions.exits:
        return
    with bench.stage.file(regions.original) as path:
        truth = bench.load(path, regions.borders, optimized=False)
    runners: list[Runner] = []
    for case in cases:
        values = truth.run(case.feeds, case.patience)
        if not all(isinstance(value, np.ndarray) for value in values.values()):
            raise RejectedError("one borders on a value that is not a tensor")
        if not runners:
            with bench.stage.file(regions.model(values)) as path:
                runners = [bench.load(path, regions.exits, optimized=on) for on in (False, True)]
        feeds = {**case.feeds, **regions.feeds(values)}
        expected = {label: values[name] for label, name in regions.exits.items()}
        yield replace(case, expected=expected), [each.run(feeds, case.patience) for each in runners]


def _difference(runner: Runner, case: Case, tolerances: Tolerances) -> Difference:
    try:
        results = runner.run(case.feeds, case.patience)
    except RejectedError as error:
        return Difference(f"the model fails on {_describe(case)}: {error}", ran=False)
    return Difference.worst(each.difference() for each in _comparisons(results, case, tolerances))


def _comparisons(results: Outputs, case: Case, tolerances: Tolerances) -> Iterator[_Comparison]:
    title = _describe(case)
    for label, got in results.items():
        yield _Comparison(label, title, got, case.expected[label], tolerances[label])


def _describe(case: Case) -> str:
    shapes = [
        f"{name} {list(value.shape)}"
        for name, value in case.feeds.items()
        if isinstance(value, np.ndarray)
    ]
    listed = ", ".join([*shapes[:3], "…"] if len(shapes) > 3 else shapes)
    return f"{case.title} ({listed})" if listed else case.title
