"""How fast each optimizer's result runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from benchmarks.corpus import Corpus
from benchmarks.exporting.samples import FURTHER_SAMPLES
from benchmarks.markdown import FAILED, print_table, times
from benchmarks.processes import foldry_command, metered, tell
from benchmarks.race import ORIGINAL, Finish, race
from foldry_schemas.report import Report

FOLDRY = "Foldry"
LARGEST_EXACT_ERROR = 1e-3
RECURRENT = ("gru_loop", "gru_unrolled")


@dataclass(frozen=True)
class Standing:
    """One model's race."""

    model: str
    finishes: dict[str, Finish]
    job: Sequence[str]
    """The cells about Foldry's job."""

    def exact_speedup(self, optimizer: str) -> float | None:
        finish = self.finishes.get(optimizer)
        return finish.speedup if finish and finish.error <= LARGEST_EXACT_ERROR else None

    def usable_speedup(self, optimizer: str) -> float:
        """Someone whose optimizer fails, or changes the outputs, stays with the original."""
        return self.exact_speedup(optimizer) or 1.0

    def lead(self, peers: Sequence[str]) -> float:
        best = max(filter(None, map(self.exact_speedup, peers)), default=1.0)
        return self.usable_speedup(FOLDRY) / best

    def cell(self, optimizer: str) -> str:
        if optimizer not in self.finishes:
            return FAILED
        _, speedup, error = self.finishes[optimizer]
        remark = "" if self.exact_speedup(optimizer) else ", inexact"
        return f"{times(speedup)} ({error:.0e}{remark})"


def print_speed(
    corpus: Corpus, models: Sequence[str], peers: Sequence[str], threads: int, seconds: float
) -> None:
    standings = [_standing(corpus, model, peers, threads, seconds) for model in models]
    header = ["Model", "Original", *peers, FOLDRY, "Over best exact peer"]
    header += ["Job", "Verdict", "Rollbacks"]
    print_table("Speedup over the original (error)", header, rows(standings, peers))
    print(
        "\nThe error is the largest difference from the original's output, relative to its largest"
        f" value; up to {LARGEST_EXACT_ERROR:.0e} counts as exact. In the means, a failed or"
        " inexact result counts as 1×. Gains from skipping padding depend on the batch."
    )


def rows(standings: Sequence[Standing], peers: Sequence[str]) -> Iterator[list[str]]:
    optimizers = [*peers, FOLDRY]
    for standing in standings:
        yield [
            standing.model,
            f"{standing.finishes[ORIGINAL].milliseconds:.2f} ms",
            *map(standing.cell, optimizers),
            times(standing.lead(peers)),
            *standing.job,
        ]
    others = [standing for standing in standings if standing.model not in RECURRENT]
    for label, group in (("Geometric mean", standings), ("Without the GRUs", others)):
        if group:
            columns = [[one.usable_speedup(name) for one in group] for name in optimizers]
            columns.append([one.lead(peers) for one in group])
            yield [f"**{label}**", "", *(times(geometric_mean(column)) for column in columns)]


def _standing(
    corpus: Corpus, name: str, peers: Sequence[str], threads: int, seconds: float
) -> Standing:
    model, sample = corpus.model(name), corpus.sample(name)
    rivals = {peer: path for peer in peers if (path := corpus.optimized_by(peer, name))}
    with corpus.scratch() as scratch:
        result, report_path = Path(scratch, model.name), Path(scratch, "report.json")
        given = () if name in FURTHER_SAMPLES else ("--inputs", sample)
        options = (*given, "--threads", str(threads), "--report", report_path)
        job = [FAILED]
        if cost := metered(f"{name}: {FOLDRY}", foldry_command(model, result, *options)):
            report = Report.model_validate_json(report_path.read_bytes())
            rollbacks = sum(refusal.count for refusal in report.rolled_back)
            job = [f"{cost.seconds:.1f} s", report.check.verdict, str(rollbacks)]
            rivals[FOLDRY] = result
        finishes = race(model, rivals, dict(np.load(sample)), threads, seconds)
    standing = Standing(name, finishes, job)
    tell(f"{name}: {standing.cell(FOLDRY)}, {', '.join(job)}")
    return standing
