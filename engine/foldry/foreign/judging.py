"""A second opinion from the format's own runtime, which no fault in a reader can deceive."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from foldry import runtime
from foldry.checking import Checker
from foldry.checking.compare import Difference
from foldry.foreign.program import CannotRunError, Program
from foldry.weights import Array


@dataclass(frozen=True)
class Verdict:
    complaint: str | None
    sentence: str
    """Who judged what."""
    judge: str | None = None
    """The format's own runtime, if it took part."""
    error: float = 0.0


def judge_written(
    original: Program | None, written: Program, name: str, checker: Checker
) -> Verdict:
    """Hold a written function to the original's results.

    Each side runs in the format's own runtime, or failing that as its translation. `original` is
    None where the options changed what the function computes.
    """
    samples, reasons = samples_of(checker), []
    expected = got = None
    try:
        expected = original.run(name, samples) if original else None
    except CannotRunError as error:
        reasons.append(f"The original is not run in its own runtime: {error}.")
    try:
        got = written.run(name, samples)
    except CannotRunError as error:
        if expected is not None and original and original.format == written.format:
            return Verdict(f"{written.runtime} runs the original, and not the result: {error}.", "")
        reasons = reasons or [f"The result is not run in its own runtime: {error}."]

    if got is None and checker.frozen:  # Those nodes are known by names, which writing loses.
        return Verdict(None, " ".join([*reasons, "The written file is not checked again."]))
    if got is None:
        if complaint := checker.mismatch(named_like(written.functions[name], checker.reference)):
            return Verdict(f"Read back from the written file: {complaint}", "")
        reasons.append(f"The written file was read back, and matches in {runtime.NAME}.")
        if expected is None or original is None:
            return Verdict(None, " ".join(reasons))
        verdict = judge_translation(original, expected, checker)
        return Verdict(verdict.complaint, " ".join([*reasons, verdict.sentence]), verdict.judge)
    if expected is None and not checker.runs_whole:
        return Verdict(None, " ".join(reasons))
    difference = checker.difference(got, expected)
    against = "the original" if expected is not None else f"the original in {runtime.NAME}"
    sentence = f"In {written.runtime}, the written file matches {against}."
    return _verdict(difference, written, sentence)


def judge_translation(
    program: Program, results: Sequence[Sequence[Array]], checker: Checker
) -> Verdict:
    """Hold the reader's translation to what the format's runtime gives for the original."""
    if not checker.runs_whole:
        return Verdict(None, "")
    sentence = f"The translation of the original matches the original in {program.runtime}."
    return _verdict(checker.difference(results, None), program, sentence)


def named_like(model: ir.Model, other: ir.Model) -> ir.Model:
    """A copy with the other's interface. In some formats, results have places and no names."""
    model = model.clone()
    for number, value in enumerate(v for node in model.graph.all_nodes() for v in node.outputs):
        value.name = value.name and f"read-back.{number}"
    for number, value in enumerate([*model.graph.initializers.values()]):
        value.name = f"read-back.stored.{number}"
    ends = ([*each.graph.inputs, *each.graph.outputs] for each in (model, other))
    for value, counterpart in zip(*ends, strict=True):
        value.name, value.shape = counterpart.name, counterpart.shape
    return model


def samples_of(checker: Checker) -> list[list[Array]]:
    names = [str(value.name) for value in checker.reference.graph.inputs]
    return [[np.asarray(feeds[name]) for name in names] for feeds in checker.feeds]


def _verdict(difference: Difference, program: Program, sentence: str) -> Verdict:
    complaint = difference.complaint and f"In {program.runtime}, {difference.complaint}."
    return Verdict(complaint, sentence, program.runtime, difference.error)
