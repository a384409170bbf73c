"""Every name that Foldry uses in Redis.

foldry:job:ID       string    a `Record` as JSON; it expires some time after its job has ended
foldry:changes      channel   the id of each job whose record has changed
foldry:catalog      string    the rules that the workers have, as JSON
foldry:queue:*      various   Dramatiq's queue, unacknowledged messages and heartbeats
"""

CHANGES = "foldry:changes"
CATALOG = "foldry:catalog"
QUEUE_NAMESPACE = "foldry:queue"


def job(job_id: str) -> str:
    return f"foldry:job:{job_id}"
