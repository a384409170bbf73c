"""The list of rules, which workers publish because the API may not import the engine."""

from pydantic import TypeAdapter

from foldry_schemas.rules import RuleInfo
from foldry_store import keys
from foldry_store.connection import Redis

_RULES = TypeAdapter(list[RuleInfo])


class Catalog:
    def __init__(self, client: Redis) -> None:
        self._redis = client

    def publish(self, rules: list[RuleInfo]) -> None:
        self._redis.set(keys.CATALOG, _RULES.dump_json(rules))

    def is_published(self) -> bool:
        return bool(self._redis.exists(keys.CATALOG))

    def get(self) -> list[RuleInfo] | None:
        text = self._redis.get(keys.CATALOG)
        return None if text is None else _RULES.validate_json(text)
