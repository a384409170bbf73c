"""The job that turns a TensorIR function into an ONNX model, and hands that to the graph job."""

import os
from collections.abc import Sequence
from pathlib import Path

import onnx

from foldry import runtime
from foldry.formats.tvmscript.files import read_module
from foldry.graph_job import GraphJob
from foldry.job import Job, Samples
from foldry.loops import samples
from foldry.loops.check import JUDGE, Checker, UncheckableError, difference
from foldry.loops.ir import Function
from foldry.loops.rules import PER_STEP
from foldry.loops.summary import summarize
from foldry.loops.to_onnx import to_onnx
from foldry.loops.traversal import written
from foldry.result import Result
from foldry_schemas.errors import FoldryError


class ExportJob(Job):
    def run(self, given: str | os.PathLike[str], inputs: Samples) -> Result:
        if self._wants(PER_STEP, default=False):
            message = f"ONNX cannot express {PER_STEP}. Leave it out, or ask for TVMScript."
            raise FoldryError("invalid-options", message)
        self._say("read", "Reading the function")
        module = read_module(Path(given))
        if len(module.functions) != 1:
            message = "An ONNX model is one function. Give a file with a single prim_func."
            raise FoldryError("cannot-comply", message)
        (function,), (feeds,) = module.functions, samples.read_feeds(inputs, module.functions)
        samples.require_fitting(self._options.shape, module.functions)
        model = to_onnx(function)
        self._say("check", "Checking the ONNX model against the function")
        count = self._require_equal(function, model, feeds)

        names = {value.name for value in model.graph.input}
        complete = [{n: feed[n] for n in names} for feed in feeds if names <= feed.keys()]
        result = GraphJob(self._options, self._scratch, self._progress).run(model, complete)
        result.report.before = summarize(module)
        result.report.seconds = self._seconds
        result.report.notes.append(
            f"The plain translation to ONNX matches the function in {JUDGE} (samples: {count}). "
            "It is the original for the check and the timings."
        )
        return result

    def _require_equal(
        self, function: Function, model: onnx.ModelProto, feeds: Sequence[samples.Feeds]
    ) -> int:
        """Returns the number of samples. The translation counts on this, even with --no-verify."""
        try:
            checker = Checker(function, feeds, self._options)
            session = runtime.open_session(model.SerializeToString(), optimized=False)
            parameters, names = function.parameters, {value.name for value in model.graph.input}
            changed = written(function)
            for arguments, expected in checker.samples:
                pairs = list(zip(parameters, arguments, strict=True))
                feed = {p.name: array for p, array in pairs if p.name in names}
                outputs = iter(runtime.bind(session, feed)())
                got = [next(outputs) if p in changed else array for p, array in pairs]
                if wrong := difference(function, got, expected, self._options).complaint:
                    raise _cannot(function, f"Computed block by block, {wrong}")
        except UncheckableError as error:
            raise _cannot(function, f"The translation cannot be checked. {error}") from None
        except runtime.ERRORS as error:
            raise _cannot(function, f"ONNX Runtime says: {runtime.explain(error)}.") from None
        return len(checker.samples)


def _cannot(function: Function, reason: str) -> FoldryError:
    message = f"ONNX cannot express {function.name!r}. {reason} Ask for TVMScript instead."
    return FoldryError("cannot-comply", message)
