"""What each optimizer costs as a whole process, from one file to one file."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from benchmarks.corpus import Corpus
from benchmarks.markdown import FAILED, print_table, times
from benchmarks.processes import REWRITE_ONLY, Command, Cost, foldry_command, metered


def print_cost(corpus: Corpus, models: Sequence[str], peers: Sequence[str], repeats: int) -> None:
    header = ["Model", "File", *peers, "Foldry", "Time ratio", "Memory ratio"]
    rows = [_row(corpus, model, peers, repeats) for model in models]
    print_table("The optimizers' own wall time and peak memory", header, rows)
    print(
        f"\nFoldry runs with `{' '.join(REWRITE_ONLY)}`. The ratios divide its cost by that of the"
        f" quickest peer and of the smallest peer. Runs of each: {repeats}; the quickest is shown."
    )


def _row(corpus: Corpus, name: str, peers: Sequence[str], repeats: int) -> list[str]:
    model = corpus.model(name)
    _load_into_page_cache(model)
    with corpus.scratch() as scratch:
        result = Path(scratch, model.name)

        def quickest(optimizer: str, command: Command) -> Cost | None:
            costs = []
            for _ in range(repeats):
                costs.append(metered(f"{name}: {optimizer}", command))
                result.unlink(missing_ok=True)
            return min(filter(None, costs), default=None)

        theirs = [quickest(p, corpus.environment.peer_command(p, model, result)) for p in peers]
        ours = quickest("Foldry", foldry_command(model, result, *REWRITE_ONLY))
    row = [name, f"{model.stat().st_size / 1e6:,.1f} MB"]
    row += [str(cost or FAILED) for cost in (*theirs, ours)]
    if ours and (finished := list(filter(None, theirs))):
        row.append(times(ours.seconds / min(cost.seconds for cost in finished)))
        row.append(times(ours.peak_bytes / min(cost.peak_bytes for cost in finished)))
    return row


def _load_into_page_cache(model: Path) -> None:
    """Otherwise the first optimizer alone would wait for the disk."""
    with model.open("rb") as file:
        hashlib.file_digest(file, "sha256")
