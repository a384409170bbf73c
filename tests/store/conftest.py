import pytest

from foldry_cli import private_redis
from foldry_store.settings import Settings
from foldry_store.store import Store


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    with private_redis.running(folder) as url:
        yield Store(url, Settings(data_dir=folder, keep_hours=1))
