"""Files by their hash, for each owner apart, and kept for as long as anything holds them.

A blob's holders are jobs, the leases of requests under way, and its upload. Once the last is gone,
nothing can hold it again, and the same bytes get a blob of another name. So removing a blob from
the store, however late, never takes a file that is in use.
"""

import logging
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import redis

from foldry_store import keys
from foldry_store.blobs import Blobs, StoreAwayError
from foldry_store.connection import Redis
from foldry_store.names import digest, new_id

_LEASE_SECONDS = 6 * 3600
_UPLOAD = "upload"
_SWEEP_STEP = 200
_log = logging.getLogger(__name__)

# KEYS: the file. ARGV: the prefix of holders, the holder, until when.
_HOLD = """
local blob = redis.call('GET', KEYS[1])
if blob then redis.call('ZADD', ARGV[1] .. blob, ARGV[3], ARGV[2]) end
return blob
"""
# KEYS: the holders, the file. ARGV: a holder that lets go, the time, the blob.
_RELEASE = """
redis.call('ZREM', KEYS[1], ARGV[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', ARGV[2])
if redis.call('EXISTS', KEYS[1]) == 1 then return 0 end
if redis.call('GET', KEYS[2]) == ARGV[3] then redis.call('DEL', KEYS[2]) end
return 1
"""


class Files:
    def __init__(self, client: Redis, blobs: Blobs, keep_seconds: float) -> None:
        self.blobs = blobs
        self._redis, self._keep_seconds = client, keep_seconds
        self._hold, self._release = map(client.register_script, (_HOLD, _RELEASE))

    @contextmanager
    def lease(self, owner: str) -> Iterator["Lease"]:
        lease = Lease(self, owner)
        try:
            yield lease
        finally:
            with suppress(redis.RedisError):  # It runs out by itself.
                self.release(lease.held, lease.id)

    def keep(self, owner: str, sha256: str) -> int | None:
        """Start an uploaded file's retention anew. Returns its size, if it is there."""
        for blob in self.hold(owner, [sha256], _UPLOAD, self._keep_seconds).values():
            with suppress(FileNotFoundError):
                return self.blobs.size(blob)
        return None

    def forget(self, owner: str, sha256: str) -> bool:
        """End that retention. Jobs still hold the file."""
        if blob := self._redis.get(keys.file(digest(owner, sha256))):
            self.release([blob], _UPLOAD)
        return bool(blob)

    def hold(
        self, owner: str, hashes: Collection[str], holder: str, seconds: float
    ) -> dict[str, str]:
        """The blobs of those files that are there, by hash."""
        pipeline, terms = self._redis.pipeline(), [keys.holders(""), holder, time.time() + seconds]
        for sha256 in hashes:
            self._hold([keys.file(digest(owner, sha256))], terms, pipeline)
        return {sha: blob for sha, blob in zip(hashes, pipeline.execute(), strict=True) if blob}

    def reserve(self, content: str, holder: str) -> str:
        """Name a blob before it is written, so that none is ever lost track of."""
        blob, now, pipeline = f"{content}-{new_id()}", time.time(), self._redis.pipeline()
        pipeline.zadd(keys.holders(blob), {holder: now + _LEASE_SECONDS})
        pipeline.zadd(keys.BLOBS, {blob: now + self._keep_seconds})
        pipeline.execute()
        return blob

    def publish(self, blob: str) -> None:
        self._redis.set(_file_of(blob), blob, nx=True)

    def release(self, blobs: Collection[str], holder: str = "") -> None:
        """Let go of blobs, and remove those that nothing else holds."""
        pipeline = self._redis.pipeline()
        for blob in blobs:
            self._release(
                [keys.holders(blob), _file_of(blob)], [holder, time.time(), blob], pipeline
            )
        for blob, is_unused in zip(blobs, pipeline.execute(), strict=True):
            if is_unused:
                try:
                    self.blobs.delete(blob)
                except StoreAwayError:
                    _log.warning("The file store is away; unused files go in a later sweep")
                    return
                self._redis.zrem(keys.BLOBS, blob)

    def sweep(self) -> None:
        now = time.time()
        while due := self._redis.zrangebyscore(keys.BLOBS, "-inf", now, 0, _SWEEP_STEP):
            self.release(due)
            self._redis.zadd(keys.BLOBS, dict.fromkeys(due, now + self._keep_seconds / 8), xx=True)


class Lease:
    """Holds files until a job does."""

    def __init__(self, files: Files, owner: str) -> None:
        self.id = f"lease-{new_id()}"
        self.held: set[str] = set()
        self._files, self.owner = files, owner

    def find(self, hashes: Collection[str]) -> dict[str, str]:
        found = self._files.hold(self.owner, hashes, self.id, _LEASE_SECONDS)
        self.held.update(found.values())
        return found

    def add(self, sha256: str, file: Path) -> None:
        """Store a file under its hash, unless it is there."""
        blobs = self._files.blobs
        if blob := self.find([sha256]).get(sha256):
            try:
                blobs.size(blob)
            except FileNotFoundError:
                blobs.put(blob, file)
        else:
            self._files.publish(self.add_blob(digest(self.owner, sha256), file))
            self.find([sha256])  # Another request may have been quicker.

    def add_blob(self, content: str, file: Path) -> str:
        blob = self._files.reserve(content, self.id)
        self.held.add(blob)
        self._files.blobs.put(blob, file)
        return blob


def _file_of(blob: str) -> str:
    return keys.file(blob.partition("-")[0])
