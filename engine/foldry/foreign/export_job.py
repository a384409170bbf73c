"""The job that turns a file of another graph format into an ONNX model."""

import os
from pathlib import Path

from onnx_ir.passes.common import InlinePass

from foldry.foreign.judging import Verdict, judge_translation, samples_of
from foldry.foreign.program import CannotRunError, Program
from foldry.foreign.reports import combined, summarize
from foldry.foreign.translation import OPAQUE_DOMAIN
from foldry.formats import Source
from foldry.graph_job import GraphJob
from foldry.job import Job, OnProgress, Samples
from foldry.result import Result
from foldry.sites import count_refused
from foldry_schemas.errors import FoldryError
from foldry_schemas.options import Options

_ENTRY_POINTS = ("main", "forward", "serving_default")


class ForeignExportJob(Job):
    def __init__(
        self, kind: type[Program], options: Options, scratch: Path, progress: OnProgress | None
    ) -> None:
        super().__init__(options, scratch, progress)
        self._kind = kind

    def run(self, given: str | os.PathLike[str], inputs: Samples) -> Result:
        self._say("read", "Reading the file")
        program = self._kind.read(Path(given), self._options)
        name = _entry_point(program)
        model = program.functions[name].clone()
        InlinePass()(model)
        if unknown := {n.op_type for n in model.graph.all_nodes() if n.domain == OPAQUE_DOMAIN}:
            reason = f"Foldry does not know {', '.join(sorted(unknown))}."
            raise _cannot(name, reason, *program.notes)
        for domain in [*filter(None, model.opset_imports)]:
            del model.opset_imports[domain]

        verdicts = [] if self._options.no_verify else [self._judge(program, name, inputs)]
        job = GraphJob(self._options, self._scratch, self._progress)
        result = job.run_on(Source(model, "onnx", False, program.notes), inputs)
        report = result.report
        report.before, report.seconds = summarize(program), self._seconds
        report.near_misses += count_refused(program.near_misses)
        if verdicts:
            report.check = combined([report.check], verdicts)
        if len(program.functions) > 1:
            report.notes.append(f"An ONNX model is one function: this is {name!r}.")
        report.notes.append("The plain translation to ONNX is the original for the timings.")
        return result

    def _judge(self, program: Program, name: str, inputs: Samples) -> Verdict:
        from foldry.checking import Checker
        from foldry.formats import read_samples

        self._say("check", "Checking the translation")
        model = program.functions[name]
        checker = Checker(model, read_samples(inputs, model), self._options, self._scratch)
        try:
            verdict = judge_translation(program, program.run(name, samples_of(checker)), checker)
        except CannotRunError as error:
            return Verdict(None, f"The original is not run in its own runtime: {error}.")
        finally:
            checker.close()
        if verdict.complaint:
            raise _cannot(name, "The translation differs.", verdict.complaint, *program.notes)
        return verdict


def _entry_point(program: Program) -> str:
    for name in _ENTRY_POINTS:
        if name in program.left_out:
            raise _cannot(name, *program.notes)
        if name in program.functions:
            return name
    names = [*program.functions]
    if len(names) != 1:
        reasons = " ".join(program.notes) if not names else "Call the one that you want `main`."
        message = f"An ONNX model is one function, and Foldry can read {len(names)} here. {reasons}"
        raise FoldryError("cannot-comply", message)
    return names[0]


def _cannot(name: str, *reasons: str) -> FoldryError:
    reason = " ".join(reasons)
    message = f"ONNX cannot express {name!r}. {reason} Ask for the file's own format instead."
    return FoldryError("cannot-comply", message)
