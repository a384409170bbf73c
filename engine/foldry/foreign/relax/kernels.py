"""The `prim_func`s beside the Relax functions. Those that the loop IR cannot read stay as text."""

from collections.abc import Sequence
from pathlib import Path

from foldry.foreign.relax.source import Source
from foldry.foreign.reports import combined
from foldry.formats.tvmscript.reader import read_alone
from foldry.formats.tvmscript.syntax import ScriptError, dotted
from foldry.formats.tvmscript.writer import function_lines
from foldry.job import OnProgress
from foldry.loops.ir import Function, Module
from foldry.loops.job import LoopJob
from foldry.loops.samples import Feeds
from foldry_schemas.options import Options
from foldry_schemas.report import Report

_SIZES = ("index_operations", "buffers", "buffer_bytes")


class Kernels:
    def __init__(self, source: Source) -> None:
        self.functions: list[Function] = []
        self.notes: list[str] = []
        for name, node in source.prim_funcs.items():
            try:
                if dotted(node.decorator_list[0]) != "T.prim_func":
                    raise ScriptError(node, "Foldry writes TensorIR as `T`. Import it as that")
                self.functions.append(read_alone(source.script, node))
            except ScriptError as error:
                self.notes.append(f"{name!r} stayed as written. {source.script.explain(error)}")

    def improve(
        self,
        text: str,
        report: Report,
        feeds: Sequence[Sequence[Feeds]],
        options: Options,
        scratch: Path,
        progress: OnProgress | None,
    ) -> str:
        """`text` with the functions that gain replaced. What was found is added to `report`."""
        names = {p.name for function in self.functions for p in function.parameters}
        shapes = {name: dims for name, dims in options.shape.items() if name in names}
        own = options.model_copy(update={"mode": None, "decompose": False, "shape": shapes})
        job = LoopJob(own, scratch, progress, times_unchanged=False)
        result, found = job.improve(Module(tuple(self.functions)), feeds)
        _merge(report, found)
        source = Source(text)
        return source.edited(
            source.replace([source.prim_funcs[new.name]], function_lines(new))
            for old, new in zip(self.functions, result.functions, strict=True)
            if new is not old
        )


def _merge(report: Report, other: Report) -> None:
    if other.rewrites and not report.options.no_verify:
        report.check = combined([report.check, other.check], []) if report.rewrites else other.check
    if other.timing and not (report.rewrites and report.timing):
        report.timing = other.timing
        report.notes = [note for note in report.notes if not note.startswith("The timings")]
    for summary, theirs in ((report.before, other.before), (report.after, other.after)):
        for size in _SIZES:
            setattr(summary, size, getattr(theirs, size))
    report.saved = other.saved
    report.rewrites += other.rewrites
    report.rolled_back += other.rolled_back
    report.near_misses += other.near_misses
    report.notes += other.notes
