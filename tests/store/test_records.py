import json
from pathlib import Path

import pytest

from foldry_store import keys


def keeps(new, old):
    if isinstance(old, dict):
        return all(key in new and keeps(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(keeps, new, old))
    return new == old


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("stored/*.json")), ids=lambda p: p.stem
)
def test_what_earlier_versions_stored_still_reads_the_same(store, path):
    """Add files to stored/ when the format grows; never edit one."""
    old = json.loads(path.read_bytes())
    if "record" in old:
        store.redis.hset(keys.job("id"), mapping={part: json.dumps(old[part]) for part in old})
        new = {"record": store.records.get("id"), "summary": store.lists.summaries(["id"])[0]}
    else:
        store.redis.set(keys.batch("id"), json.dumps(old["batch"]))
        new = {"batch": store.batches.get("id")}
    assert keeps({part: each.model_dump(mode="json") for part, each in new.items()}, old)
