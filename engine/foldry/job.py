"""A job from end to end: what all kinds share, and which kind a file needs."""

import os
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from foldry.formats import format_of
from foldry.result import Result
from foldry.startup import import_graph_library
from foldry_schemas.errors import FoldryError
from foldry_schemas.formats import FILE_TYPES, GRAPH_FORMATS
from foldry_schemas.options import Format, Options
from foldry_schemas.plan import read_plan
from foldry_schemas.progress import Progress, Stage
from foldry_schemas.report import Check, Report

if TYPE_CHECKING:
    import onnx

Model: TypeAlias = "str | os.PathLike[str] | onnx.ModelProto"
Sample = str | os.PathLike[str] | Mapping[str, Any]
Samples = Sample | Sequence[Sample]
OnProgress = Callable[[Progress], None]

UNCHECKED = Check(verdict="not-verified", summary="Not checked, because of --no-verify.")
_OPTIONS_OF_ALL = {"to", "passes", "skip", "device", "threads", "no_benchmark", "no_verify"}


def optimize(
    model: Model, *, inputs: Samples = (), progress: OnProgress | None = None, **options: Any
) -> Result:
    """Rewrite a model or a file of compiler IR, check the result, and time it.

    `inputs` are samples: `.npz` files or mappings from input name to array. `options` are the
    fields of `foldry_schemas.options.Options`; `plan` may also be the path of a report. A job that
    cannot be done raises `FoldryError`.
    """
    if isinstance(options.get("plan"), str | os.PathLike):
        options["plan"] = read_plan(Path(options["plan"]))
    parsed = Options.parse(options)
    if parsed.passes or parsed.skip:
        import_graph_library()
        from foldry.catalog import require_known

        require_known(parsed)
    format = format_of(Path(model)) if isinstance(model, str | os.PathLike) else "onnx"
    kind = _job_for(format, parsed, model)
    with tempfile.TemporaryDirectory(prefix="foldry-") as scratch:
        return kind(parsed, Path(scratch), progress).run(model, inputs)


def _job_for(
    format: Format, options: Options, model: Any
) -> Callable[[Options, Path, OnProgress | None], "Job"]:
    """Each kind imports libraries that the others do not need."""
    if format == "jsonl":
        from foldry.indices.job import IndexJob

        return IndexJob
    import_graph_library()
    if format in GRAPH_FORMATS:
        from foldry.graph_job import GraphJob

        return GraphJob
    from foldry.foreign.kinds import job_for

    if foreign := job_for(format, options, Path(model)):
        return foreign
    if options.to in GRAPH_FORMATS:
        from foldry.loops.export_job import ExportJob

        return ExportJob
    from foldry.loops.job import LoopJob

    return LoopJob


class Job(ABC):
    def __init__(self, options: Options, scratch: Path, progress: OnProgress | None) -> None:
        self._options, self._scratch, self._progress = options, scratch, progress
        self._started = time.monotonic()

    @abstractmethod
    def run(self, given: Any, inputs: Samples) -> Result: ...

    def _require_sensible(self, format: Format, options: Collection[str] = ()) -> None:
        """Refuse every option but `options` and the common ones, and another kind of result."""
        holds, to = FILE_TYPES[format].holds, self._options.to
        if to and FILE_TYPES[to].holds != holds:
            raise FoldryError(
                "invalid-options",
                f"Foldry cannot write {holds} as {to}. "
                f"Name the result *{FILE_TYPES[format].suffix}, and leave out --to.",
            )
        given = self._options.model_dump(exclude_defaults=True)
        if extra := [name for name in given if name not in {*options, *_OPTIONS_OF_ALL}]:
            flags = ", ".join(f"--{name.replace('_', '-')}" for name in extra)
            raise FoldryError("invalid-options", f"Leave out {flags}: not an option for {holds}.")

    def _wants(self, rule: str, *, default: bool = True) -> bool:
        """Whether a rule is to run. One that is not `default` must be named itself."""
        family, options = rule.partition(".")[0], self._options
        passes = {"default"} if options.passes is None else {*options.passes}
        asked = rule in passes or (default and not passes.isdisjoint({"default", family}))
        return asked and {rule, family}.isdisjoint(options.skip)

    @property
    def _seconds(self) -> float:
        return time.monotonic() - self._started

    def _report(self, **findings: Any) -> Report:
        return Report(
            foldry_version=version("foldry"),
            options=self._options,
            seconds=self._seconds,
            **findings,
        )

    def _say(self, stage: Stage, message: str) -> None:
        if self._progress:
            self._progress(Progress(stage=stage, message=message))
