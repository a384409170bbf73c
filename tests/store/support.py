"""Jobs that go through the store, with no engine behind them."""

import hashlib
from datetime import UTC, datetime

from foldry_schemas.job import Artifact
from foldry_schemas.options import Options
from foldry_schemas.order import BatchOrder, File, Order
from foldry_schemas.report import Check, ModelSummary, Report
from foldry_schemas.worker import WorkerInfo
from foldry_store import intake
from foldry_store.names import new_id
from foldry_store.record import Success
from foldry_store.roster import Presence

SIZE = ModelSummary(format="onnx", nodes=1)
REPORT = Report(
    foldry_version="1",
    options=Options(),
    before=SIZE,
    after=SIZE,
    rewrites=[],
    rolled_back=[],
    near_misses=[],
    check=Check(verdict="verified", summary=""),
    timing=None,
    notes=[],
    seconds=1,
)


def worker(store, machine=None, kind="kind", device="cpu"):
    facts = dict.fromkeys(["processor", "runtime", "system", "host", "foldry_version"], "")
    info = WorkerInfo(id=new_id(), device=device, threads=1, started_at=datetime.now(UTC), **facts)
    presence = Presence(info=info, machine=machine or new_id(), kind=kind)
    store.roster.announce(presence)
    return presence


def upload(store, lease, content, name="m.onnx"):
    file = File(name=name, sha256=hashlib.sha256(content).hexdigest())
    with store.scratch.folder() as folder:
        (folder / "file").write_bytes(content)
        lease.add(file.sha256, folder / "file")
    return file


def submit(store, content=None, owner="a", name="m.onnx", key=None, **options):
    fields = {each: options.pop(each) for each in ("result_name", "no_cache") if each in options}
    with store.files.lease(owner) as lease:
        model = upload(store, lease, content or new_id().encode(), name)
        order = Order(model=model, options=Options(**options), **fields)
        return intake.submit(store, lease, order, key, waits=False).job.id


def submit_batch(store, size):
    with store.files.lease("a") as lease:
        models = [{"model": upload(store, lease, new_id().encode())} for _ in range(size)]
        return intake.submit_batch(store, lease, BatchOrder(models=models), None)


def edit(store, job_id, change):
    return store.records.change(job_id, lambda record, _: change(record) or True)


def succeed(store, claim, members=()):
    success = Success(report=REPORT, artifact=Artifact(name="r", size_bytes=6, members=members))
    with store.scratch.folder() as folder, store.files.lease(claim.owner) as lease:
        (folder / "file").write_bytes(b"result")
        blob = lease.add_blob(claim.job.id, folder / "file")
        store.line.share(edit(store, claim.job.id, lambda record: record.succeed(success, blob)))


def job(store, job_id):
    return store.records.get(job_id).job


def stored(store):
    return sorted(file.read_bytes() for file in store.settings.data_dir.glob("files/*"))
