"""How Foldry's own cost grows with the number of nodes and with the size of the weights."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from benchmarks.corpus import Corpus
from benchmarks.markdown import FAILED, print_table, times
from benchmarks.processes import REWRITE_ONLY, foldry_command, metered
from benchmarks.synthetic import write_heavy_model, write_long_model
from foldry_schemas.report import Report


def print_scaling(corpus: Corpus, node_counts: Sequence[int], gigabytes: float) -> None:
    header = ["Synthetic model", "Nodes", "Weights", "Whole process", "Job alone", "Job's growth"]
    rows = list(_long_rows(corpus, node_counts))
    write = partial(write_heavy_model, weight_bytes=gigabytes * 1e9)
    rows.append(_rewrite(corpus, f"{gigabytes:g} GB", write)[0])
    print_table("Scaling", header, rows)
    print(
        f"\nFoldry runs with `{' '.join(REWRITE_ONLY)}`. The job alone is the time in Foldry's"
        " report, without start-up; its growth is over the row above."
    )


def _long_rows(corpus: Corpus, node_counts: Sequence[int]) -> Iterator[list[str]]:
    previous = None
    for nodes in node_counts:
        row, seconds = _rewrite(corpus, f"{nodes:,} nodes", partial(write_long_model, nodes=nodes))
        yield [*row, times(seconds / previous)] if seconds and previous else row
        previous = seconds


def _rewrite(
    corpus: Corpus, label: str, write: Callable[[Path], None]
) -> tuple[list[str], float | None]:
    """The model's row, and the job's seconds if it succeeded."""
    with corpus.scratch() as scratch:
        model, result, report_path = (Path(scratch, n) for n in ("in.onnx", "out.onnx", "r.json"))
        write(model)
        cost = metered(label, foldry_command(model, result, *REWRITE_ONLY, "--report", report_path))
        if not cost:
            return [label, FAILED], None
        report = Report.model_validate_json(report_path.read_bytes())
    nodes = f"{report.before.nodes:,} → {report.after.nodes:,}"
    weights = f"{report.before.weight_bytes / 1e6:,.1f} MB"
    return [label, nodes, weights, str(cost), f"{report.seconds:.2f} s"], report.seconds
