"""The workers that are alive."""

from foldry_schemas.base import Document
from foldry_schemas.worker import WorkerInfo
from foldry_store import keys
from foldry_store.connection import Redis

BEAT_SECONDS = 1
_SILENCE_SECONDS = 7


class Presence(Document):
    info: WorkerInfo
    machine: str
    """The same for workers that can disturb each other's timings."""
    kind: str
    """The same for workers whose results can stand in for each other's."""
    job: str | None = None


class Roster:
    def __init__(self, client: Redis) -> None:
        self._redis = client

    def announce(self, presence: Presence) -> None:
        pipeline = self._redis.pipeline()
        pipeline.set(keys.worker(presence.info.id), presence.model_dump_json(), ex=_SILENCE_SECONDS)
        pipeline.sadd(keys.WORKERS, presence.info.id)
        pipeline.execute()

    def leave(self, presence: Presence) -> None:
        self._redis.delete(keys.worker(presence.info.id))

    def present(self) -> list[Presence]:
        ids = sorted(self._redis.smembers(keys.WORKERS))
        texts = self._redis.mget([keys.worker(each) for each in ids]) if ids else []
        if gone := [each for each, text in zip(ids, texts, strict=True) if text is None]:
            self._redis.srem(keys.WORKERS, *gone)
        return [Presence.model_validate_json(text) for text in texts if text]

    def kinds(self, device: str) -> set[str]:
        return {worker.kind for worker in self.present() if worker.info.device == device}
