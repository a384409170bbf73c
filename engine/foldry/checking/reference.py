"""The truth: what the unoptimized original answers on each sample."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import onnx_ir as ir

from foldry import runtime
from foldry.checking.harness import Harness, harnesses
from foldry.checking.inputs.generator import Generator
from foldry.checking.inputs.search import Search
from foldry.checking.running import Outputs, RejectedError, Runner
from foldry.checking.staging import Stage
from foldry.graph.nesting import all_nodes
from foldry.runtime import Feeds
from foldry_schemas.errors import FoldryError
from foldry_schemas.options import Device, Options


@dataclass(frozen=True)
class Case:
    """One sample, and the original's results on it."""

    title: str
    feeds: Feeds
    expected: Outputs
    seconds: float
    given: bool = False
    """Whether the sample is the user's own."""

    @property
    def patience(self) -> float:
        """Seconds to wait for a candidate, whose loops may never end."""
        return 10 + 50 * self.seconds


@dataclass(frozen=True)
class Bench:
    """Where and how models run."""

    stage: Stage
    harness: Harness
    options: Options
    original: ir.Model
    """The original in its harness."""
    observed: dict[str, str]
    """Which of its outputs holds each result to compare."""

    def load(
        self, path: Path, observed: dict[str, str], *, optimized: bool, device: Device = "cpu"
    ) -> Runner:
        threads = runtime.threads_for(self.options.threads)
        return Runner(path, observed, optimized=optimized, threads=threads, device=device)


def establish(
    original: ir.Model, samples: Sequence[Feeds], options: Options, stage: Stage
) -> tuple[Bench, list[Case]]:
    """Find a way to run the original, and run it on the user's samples and on generated ones."""
    generator = Generator(original, samples, options.shape)
    failure = None
    for harness in harnesses(original):
        try:
            bench = Bench(stage, harness, options, *harness.apply(original))
            return bench, _cases(bench, samples, generator)
        except (RejectedError, FoldryError) as error:
            failure = error
    if isinstance(failure, FoldryError):
        raise failure
    raise FoldryError(
        "cannot-comply",
        f"The result cannot be checked, because ONNX Runtime does not load the original: "
        f"{failure}. Repair the model, or leave out checking with --no-verify.",
    )


def run_given(runner: Runner, feeds: Feeds, number: int) -> Case:
    try:
        return _run(runner, f"your sample {number}", feeds, math.inf, given=True)
    except RejectedError as error:
        raise FoldryError(
            "invalid-inputs",
            f"The model does not run on sample {number} of --inputs: {error}. "
            "Correct the sample, unless ONNX Runtime fails on this model for every input.",
        ) from None


def patience(original: ir.Model, stage: Stage) -> float:
    """Seconds to wait on invented inputs, which may keep a loop from ever ending."""
    loops = any(node.op_type == "Loop" for node in all_nodes(original))
    return 3 + stage.weight_bytes / 1e6 if loops else math.inf


def _cases(bench: Bench, samples: Sequence[Feeds], generator: Generator) -> list[Case]:
    seconds = patience(bench.original, bench.stage)
    with bench.stage.file(bench.original) as path:
        load = partial(bench.load, path, bench.observed, optimized=False)
        cases = _searched(load(), samples, generator, seconds)
        return _replayed(load, cases, seconds) if bench.harness.is_stateful else cases


def _searched(
    runner: Runner, samples: Sequence[Feeds], generator: Generator, seconds: float
) -> list[Case]:
    cases = [run_given(runner, feeds, number) for number, feeds in enumerate(samples, 1)]
    search = Search(generator, lambda feeds: runner.run(feeds, seconds))
    for number, (feeds, expected, took) in enumerate(search.samples(), 1):
        cases.append(Case(f"generated sample {number}", feeds, expected, took))
    if not cases:
        raise FoldryError(
            "cannot-comply",
            f"The result cannot be checked, because the model runs on none of the generated "
            f"inputs: {search.failure}. Give a sample with --inputs, or leave out checking with "
            "--no-verify.",
        )
    return cases


def _replayed(load: Callable[[], Runner], cases: list[Case], seconds: float) -> list[Case]:
    """The search used up random numbers that a candidate will not: start afresh, as it will."""
    runner, replayed = load(), []
    for case in cases:
        try:
            limit = math.inf if case.given else seconds
            replayed.append(_run(runner, case.title, case.feeds, limit, given=case.given))
        except RejectedError:
            if len(cases) == 1:
                raise
            return _replayed(load, [other for other in cases if other is not case], seconds)
    return replayed


def _run(runner: Runner, title: str, feeds: Feeds, seconds: float, *, given: bool) -> Case:
    start = time.perf_counter()
    expected = runner.run(feeds, seconds)
    return Case(title, feeds, expected, time.perf_counter() - start, given)
