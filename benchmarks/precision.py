"""`--max-error` beside ONNX Runtime's quantizers, on inputs that neither has seen."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.corpus import Corpus
from benchmarks.markdown import FAILED, print_table, times
from benchmarks.processes import Command, foldry_command, metered
from benchmarks.race import race, relative_error
from foldry.runtime import open_session

GIVEN = UNSEEN = 8
SHARE_OF_PEERS_ERROR = {
    **dict.fromkeys(("reranker", "reranker_dynamo", "sentiment"), 1.0),
    **dict.fromkeys(("embedder", "gpt2", "vit", "whisper"), 0.5),
}
"""The other models are set beside the static quantizer, at a fixed budget."""
FIXED_BUDGET = 0.05
CLASSIFIERS = ("sentiment", "gpt2", "vit", "resnet")
HEADER = ("Model", "Budget", "Foldry", "Error", "Agreement", "Job")
PEER_HEADER = ("ONNX Runtime", "Error", "Agreement", "Foldry over it")


class Accuracy(NamedTuple):
    error: float
    agreement: float
    """Of the top entries for a classifier, else the mean cosine similarity of the rows."""

    def cells(self) -> list[str]:
        return [f"{self.error:.2g}", f"{self.agreement:.3f}"]


def print_precision(
    corpus: Corpus, models: Sequence[str], budgets: Sequence[float], threads: int, seconds: float
) -> None:
    """Without `budgets`, each model gets one from its peer's error."""
    rows = (row for name in models for row in _rows(corpus, name, budgets, threads, seconds))
    print_table("Within an error budget", HEADER if budgets else HEADER + PEER_HEADER, rows)


def _rows(
    corpus: Corpus, name: str, budgets: Sequence[float], threads: int, seconds: float
) -> Iterator[list[str]]:
    samples, model = corpus.natural(name, GIVEN + UNSEEN), corpus.model(name)
    given, unseen = samples[:GIVEN], samples[GIVEN:]
    flags: Command = [*(w for each in given for w in ("--inputs", each)), "--threads", str(threads)]
    with corpus.scratch() as scratch:
        ours, rivals = Path(scratch, "foldry.onnx"), dict[str, Path]()
        if not budgets:
            share, peer = SHARE_OF_PEERS_ERROR.get(name), Path(scratch, "peer.onnx")
            quantizer: Command = [corpus.environment.python, "-m", "benchmarks.quantizers"]
            budgets = [FIXED_BUDGET]
            if metered(f"{name}: quantizer", [*quantizer, model, peer, *([] if share else given)]):
                rivals["peer"], theirs = peer, _accuracy(name, model, peer, unseen)
            if share and rivals:
                budgets = [min(share * theirs.error, 1)]
                floor = "--min-agreement" if name in CLASSIFIERS else "--min-cosine"
                flags = [*flags, floor, str(theirs.agreement)]
        for budget in budgets:
            command = foldry_command(model, ours, *flags, "--max-error", str(budget))
            if not (cost := metered(f"{name}: Foldry at {budget:.2g}", command)):
                yield [name, f"{budget:.2g}", FAILED]
                continue
            finishes = race(
                model, {"ours": ours, **rivals}, dict(np.load(unseen[0])), threads, seconds
            )
            speedup = finishes["ours"].speedup
            row = [name, f"{budget:.2g}", times(speedup)]
            row += [*_accuracy(name, model, ours, unseen).cells(), f"{cost.seconds:.0f} s"]
            if finish := finishes.get("peer"):
                row += [times(finish.speedup), *theirs.cells(), times(speedup / finish.speedup)]
            yield row


def _accuracy(name: str, original: Path, result: Path, samples: Sequence[Path]) -> Accuracy:
    sessions = [open_session(model, optimized=True) for model in (original, result)]
    errors, agreements = [], []
    for sample in samples:
        expected, actual = (session.run(None, dict(np.load(sample))) for session in sessions)
        errors.append(relative_error(expected, actual))
        a, b = expected[0], actual[0]
        if math.isinf(errors[-1]):
            agreements.append(0.0)
        elif name in CLASSIFIERS:
            agreements.append(np.mean(a.argmax(-1) == b.argmax(-1)))
        else:
            lengths = np.linalg.norm(a, axis=-1) * np.linalg.norm(b, axis=-1)
            agreements.append(np.mean((a * b).sum(-1) / lengths))
    return Accuracy(max(errors), min(1.0, float(np.mean(agreements))))
