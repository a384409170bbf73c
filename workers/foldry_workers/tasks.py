"""What runs in the child process. The engine is imported there, so the worker stays small."""

import os
import tempfile
import zipfile
from pathlib import Path

from foldry_schemas.formats import FILE_TYPES, GRAPH_FORMATS
from foldry_schemas.job import Artifact
from foldry_schemas.rules import RuleInfo
from foldry_store.records import Order, Success
from foldry_workers.child import OnProgress


def list_rules(_: OnProgress) -> list[RuleInfo]:
    from foldry.catalog import catalog

    return catalog()


def optimize(order: Order, upload: Path, artifact: Path, progress: OnProgress) -> Success:
    """Do a job, and leave its result as the one file `artifact`."""
    import foldry
    from foldry.formats import format_for

    scratch, results = artifact.with_name("scratch"), artifact.with_name("results")
    scratch.mkdir(parents=True)
    results.mkdir()
    # A killed process cannot clean up, so its temporary files go where the worker will.
    os.environ["TMPDIR"] = tempfile.tempdir = str(scratch)

    files = [upload / name for name in order.model_files]
    model = next((file for file in files if format_for(file) in GRAPH_FORMATS), files[0])
    result = foldry.optimize(
        model,
        inputs=[upload / name for name in order.inputs],
        progress=progress,
        **order.options.model_dump(exclude_defaults=True),
    )
    suffix = FILE_TYPES[result.report.after.format].suffix
    name = order.result_name or f"{model.stem[:50]}.optimized{suffix}"
    return Success(
        report=result.report, artifact=_pack(name, result.save(results / name), artifact)
    )


def _pack(name: str, files: list[Path], artifact: Path) -> Artifact:
    if len(files) == 1:
        files[0].rename(artifact)
        return Artifact(name=name, size_bytes=artifact.stat().st_size)
    with zipfile.ZipFile(artifact, "w") as archive:  # Stored: weights hardly compress.
        for file in files:
            archive.write(file, file.name)
    return Artifact(
        name=f"{Path(name).stem}.zip",
        size_bytes=artifact.stat().st_size,
        members=[file.name for file in files],
    )
