import pytest

from foldry_cli import private_redis
from foldry_store.settings import Settings
from foldry_store.store import Store


@pytest.fixture(scope="module")
def redis_url(tmp_path_factory):
    with private_redis.running(tmp_path_factory.mktemp("redis")) as url:
        yield url


@pytest.fixture
def store(redis_url, tmp_path):
    store = Store(redis_url, Settings(data_dir=tmp_path, keep_hours=1))
    store.redis.flushall()
    return store
