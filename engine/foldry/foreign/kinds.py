"""Which reader a file needs. Each imports its format's libraries, so only that one is loaded."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from foldry.extras import require_extra
from foldry.formats.recognize import holds_relax
from foldry.job import Job, OnProgress
from foldry_schemas.formats import GRAPH_FORMATS
from foldry_schemas.options import Format, Options

MakeJob = Callable[[Options, Path, OnProgress | None], Job]


def job_for(format: Format, options: Options, path: Path) -> MakeJob | None:
    """None for TVMScript without Relax, which is the loop IR's."""
    if format == "tvmscript" and not holds_relax(path):
        return None
    from foldry.foreign.export_job import ForeignExportJob
    from foldry.foreign.job import ForeignJob

    job = ForeignExportJob if options.to in GRAPH_FORMATS else ForeignJob
    if format == "mlir":
        require_extra("mlir", "torch_mlir", "MLIR")
        from foldry.foreign.mlir.job import MlirJob
        from foldry.foreign.mlir.program import MlirProgram

        return MlirJob if job is ForeignJob else partial(job, MlirProgram)
    if format == "tvmscript":
        from foldry.foreign.relax.job import RelaxJob
        from foldry.foreign.relax.program import RelaxProgram

        return RelaxJob if job is ForeignJob else partial(job, RelaxProgram)
    require_extra("tflite", "circle_schema", "A TFLite or Circle model")
    from foldry.foreign.tflite.program import TfliteProgram

    return partial(job, TfliteProgram)
