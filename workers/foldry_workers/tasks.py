"""What runs in the child process. The engine is imported there, so the worker stays small."""

import hashlib
import os
import tempfile
import zipfile
from pathlib import Path

from foldry_schemas.job import Artifact
from foldry_schemas.options import Device
from foldry_schemas.order import Order
from foldry_schemas.report import Host
from foldry_schemas.rules import RuleInfo
from foldry_store.record import Success
from foldry_workers.child import OnProgress


def describe(device: Device, _: OnProgress) -> tuple[Host, list[RuleInfo], str]:
    """The device, the rules, and a hash of the engine, since a checkout keeps its version."""
    import foldry
    from foldry.catalog import catalog
    from foldry.runtime import available_cores
    from foldry.timing.host import describe_host

    source = hashlib.sha256()
    for file in sorted(Path(foldry.__file__).parent.rglob("*.py")):
        source.update(file.read_bytes())
    return describe_host(device, available_cores()), catalog(), source.hexdigest()


def optimize(
    order: Order, model: Path, inputs: list[Path], work: Path, progress: OnProgress
) -> Success:
    """Do a job, and leave its result as the one file `work/artifact`."""
    import foldry

    scratch, results, artifact = work / "scratch", work / "results", work / "artifact"
    scratch.mkdir(parents=True)
    results.mkdir()
    # A killed process cannot clean up, so its temporary files go where the worker will.
    os.environ["TMPDIR"] = tempfile.tempdir = str(scratch)

    result = foldry.optimize(
        model,
        inputs=inputs,
        progress=progress,
        **order.options.model_dump(exclude_defaults=True),
    )
    name = order.name_of_result(result.report.after.format)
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
