"""A batch: the jobs that it stands for, and their summary."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import product
from pathlib import PurePosixPath
from statistics import fmean

from pydantic import TypeAdapter

from foldry_schemas.base import Document
from foldry_schemas.errors import FoldryError
from foldry_schemas.job import JobSummary, Status
from foldry_schemas.options import Options
from foldry_schemas.order import MAX_BATCH_JOBS, BatchOrder, Order

_MAX_ORDERS_BYTES = 32 * 2**20
_MOST_FOLDER_CHARACTERS = 60
_COLUMNS = (
    *("model", "folder", "device", "status", "cached", "verdict", "max_error"),
    *("speedup", "speedup_low", "speedup_high", "before_ms", "after_ms", "result", "error", "id"),
)
_FORMULA_STARTS = tuple("=+-@\t\r")


class Batch(Document):
    """Jobs that were ordered together."""

    id: str
    created_at: datetime
    total: int
    counts: dict[Status, int]
    finished: bool


def orders_of(batch: BatchOrder) -> list[tuple[str, Order]]:
    """Each job's order, after the folder that its result has to itself."""
    devices = [{"device": device} for device in dict.fromkeys(batch.devices)] or [{}]
    count = len(batch.models) * len(batch.option_sets) * len(devices)
    size = count * (_mean_size(batch.models) + _mean_size(batch.option_sets))
    if count > MAX_BATCH_JOBS or size > _MAX_ORDERS_BYTES:
        raise FoldryError(
            "limit-exceeded",
            f"The batch has {count:,} jobs, whose orders take {size / 2**20:.0f} MiB. "
            f"Split it at {MAX_BATCH_JOBS:,} jobs and {_MAX_ORDERS_BYTES >> 20} MiB.",
        )
    orders = []
    for folder, model in zip(_folders(batch), batch.models, strict=True):
        for (number, shared), device in product(enumerate(batch.option_sets, 1), devices):
            options = Options.parse(shared.given() | model.options.given() | device)
            variant = [f"options-{number}"] * (len(batch.option_sets) > 1)
            variant += [options.device] * (len(devices) > 1)
            order = Order(**{**dict(model), "options": options}, no_cache=batch.no_cache)
            orders.append((str(PurePosixPath(folder, *variant)), order))
    return orders


def _mean_size(documents: Sequence[Document]) -> float:
    return fmean(len(each.model_dump_json(exclude_defaults=True)) for each in documents)


def _folders(batch: BatchOrder) -> Iterator[PurePosixPath]:
    """Named after the models, and distinct on file systems that ignore case too."""
    paths = [PurePosixPath(model.model.name) for model in batch.models]
    taken = {str(folder).casefold() for path in paths for folder in path.parents}
    taken |= {"summary.csv", "summary.json"}
    tries: Counter[str] = Counter()
    for path in paths:
        stem = path.stem[:_MOST_FOLDER_CHARACTERS].strip(".") or "model"
        folder = plain = path.with_name(stem)
        while str(folder).casefold() in taken:
            tries[str(plain)] += 1
            folder = path.with_name(f"{stem}-{tries[str(plain)] + 1}")
        taken.add(str(folder).casefold())
        yield folder


def as_json(jobs: list[JobSummary]) -> str:
    return TypeAdapter(list[JobSummary]).dump_json(jobs, indent=2).decode() + "\n"


def as_csv(jobs: Iterable[JobSummary], *, unpacked: bool = True) -> str:
    """A result of several files is named by its model if it is `unpacked`, else by its zip."""
    text = io.StringIO()
    writer = csv.DictWriter(text, _COLUMNS, extrasaction="ignore")
    writer.writeheader()
    for job in jobs:
        row = dict(job) | {"error": job.error and job.error.detail}
        if speedup := job.speedup:
            row.update(speedup=speedup.ratio, speedup_low=speedup.low, speedup_high=speedup.high)
        if artifact := job.artifact:
            name = artifact.members[0] if unpacked and artifact.members else artifact.name
            row["result"] = f"{job.folder}/{name}"
        writer.writerow({name: _as_text(cell) for name, cell in row.items()})
    return text.getvalue()


def _as_text(cell: object) -> object:
    """A spreadsheet would evaluate a name that starts like a formula."""
    risky = isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{cell}" if risky else cell
