"""Every name that Foldry uses in Redis. All start with `foldry:`.

job:ID                      hash     `record`, and `summary` for lists, as JSON
batch:ID                    string   a batch's record
file:CONTENT                string   the blob that holds an owner's file
worker:ID                   string   a worker's presence; it expires unless renewed
workers                     set      the ids of workers
host-turn:HOST              string   the device that is next on a host; it expires too
catalog                     string   the rules that the workers have
totals                      hash     counters for metrics
changes                     channel  the id of each job or batch that has changed
queue:*                     various  Dramatiq's

These sorted sets hold the ids of jobs, as `Record.indexes` says:

jobs:SCOPE:STATUS:DEVICE    for lists
line:DEVICE                 queued jobs, by rank
parked                      queued jobs that wait for an identical one
running                     running jobs
host:HOST                   running jobs, with score 1 if they measure time
twins:FINGERPRINT:STATUS    identical jobs that have not ended
results:FINGERPRINT:KIND    the cache: identical jobs that succeeded on one kind of host
ended                       jobs outside batches, by the time of their end
request:DIGEST              the job, or the batch, that an idempotency key made
holders:BLOB                the jobs and leases that need a blob, by when that ends

The other sorted sets:

batches:OWNER               for lists
ended-batches               by the time at which one of their jobs last ended
blobs                       every blob, by when to see whether it is still needed
"""

from collections.abc import Callable


def _family(name: str) -> Callable[..., str]:
    return lambda *parts: ":".join(("foldry", name, *parts))


job = _family("job")
batch = _family("batch")
file = _family("file")
worker = _family("worker")
host_turn = _family("host-turn")
jobs = _family("jobs")
line = _family("line")
host = _family("host")
twins = _family("twins")
results = _family("results")
request = _family("request")
holders = _family("holders")
batches = _family("batches")

WORKERS = "foldry:workers"
CATALOG = "foldry:catalog"
TOTALS = "foldry:totals"
CHANGES = "foldry:changes"
QUEUE = "foldry:queue"
PARKED = "foldry:parked"
RUNNING = "foldry:running"
ENDED = "foldry:ended"
ENDED_BATCHES = "foldry:ended-batches"
BLOBS = "foldry:blobs"
