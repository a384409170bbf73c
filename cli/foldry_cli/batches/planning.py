"""From a command line to the jobs of a batch."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from foldry_cli.batches.finding import Samples, models_in
from foldry_cli.batches.manifest import read_manifest
from foldry_cli.failures import as_text
from foldry_cli.models import Model
from foldry_schemas.batch import orders_of
from foldry_schemas.errors import FoldryError
from foldry_schemas.options import Device, Options
from foldry_schemas.order import BatchModel, BatchOrder, File, Order, fitted_name

_UNHASHED = "0" * 64  # A file that is missing has its jobs and their folders too.


class Task(NamedTuple):
    """One job of the batch."""

    model: Model
    folder: str
    order: Order


@dataclass
class BatchPlan:
    option_sets: list[dict[str, Any]]
    devices: list[Device]
    tasks: list[Task]
    """By model, then option set, then device, as a server lists them."""
    inputs: set[str]
    """The real paths of all that is read."""


class _Source(NamedTuple):
    path: Path
    inputs: list[Path] | None = None
    options: Options | None = None


def plan_batch(
    given: Sequence[Path],
    out: Path,
    *,
    inputs: Sequence[Path],
    options: Mapping[str, Any],
    option_sets: Sequence[Options],
    devices: Sequence[Device],
) -> BatchPlan:
    """`option_sets` and `devices` replace those of manifests; `inputs` and `options` fill in."""
    manifests = {path: read_manifest(path) for path in given if _is_manifest(path)}
    option_sets = option_sets or [s for m in manifests.values() for s in m.option_sets]
    devices = devices or [device for m in manifests.values() for device in m.devices]
    sets = [{**options, **s.given()} for s in option_sets] or [dict(options)]

    sources = []
    for path in dict.fromkeys(given):
        if path not in manifests:
            sources.append(_Source(path))
            continue
        for entry in manifests[path].models:
            samples = None if entry.inputs is None else [path.parent / s for s in entry.inputs]
            sources.append(_Source(path.parent / entry.model, samples, entry.options))
    found = list(_models(sources, out, inputs))
    parts = {os.path.realpath(file) for model in found for file in _parts(model)}
    # A shell's `*` names samples and data files too.
    models = [model for model in found if os.path.realpath(model.path) not in parts]
    if not models:
        raise FoldryError("invalid-options", "There is no model there; check the paths.")

    orders = orders_of(
        BatchOrder(
            models=[_unhashed(model) for model in models],
            option_sets=[Options.parse(options) for options in sets],
            devices=list(devices),
        )
    )
    each = len(orders) // len(models)
    tasks = [Task(models[n // each], folder, order) for n, (folder, order) in enumerate(orders)]
    read = {os.path.realpath(path) for path in (*manifests, *(model.path for model in models))}
    return BatchPlan(sets, list(devices), tasks, read | parts)


def _is_manifest(path: Path) -> bool:
    return path.suffix.lower() == ".json" and not os.path.isdir(path)  # noqa: PTH112


def _models(sources: Sequence[_Source], out: Path, inputs: Sequence[Path]) -> Iterator[Model]:
    """Each is named by its path from the folder that all have in common."""
    paths = [Path(os.path.abspath(source.path)) for source in sources]  # noqa: PTH100
    folders = {path for path in paths if os.path.isdir(path)}  # noqa: PTH112
    root = os.path.commonpath([p if p in folders else p.parent for p in paths] or [out])
    if os.path.realpath(out) in map(os.path.realpath, folders):
        raise FoldryError(
            "invalid-options",
            f"The next run would take the results in {out} for models; give -o another folder.",
        )
    samples, seen = Samples(), set()
    for source, start in zip(sources, paths, strict=True):
        options = source.options.given() if source.options else {}
        for path in models_in(source.path, out) if start in folders else [source.path]:
            own = (samples.beside(path) or inputs) if source.inputs is None else source.inputs
            name = os.path.relpath(path, root)
            if (identity := (name, repr(source.inputs), repr(options))) not in seen:
                seen.add(identity)
                label = as_text(start.name if name == "." else name)
                yield Model(path, own, options, fitted_name(label))


def _parts(model: Model) -> list[Path]:
    files = [Path(sample) for sample in model.inputs]
    with suppress(FoldryError, OSError):  # Its jobs will fail with this.
        files += model.data.values()
    return files


def _unhashed(model: Model) -> BatchModel:
    file = File(name=model.label, sha256=_UNHASHED)
    return BatchModel(model=file, options=Options.parse(model.options))
