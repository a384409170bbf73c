import pytest

from foldry_schemas.problem import ServiceError
from foldry_store.settings import Settings


def test_flags_win_over_the_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("FOLDRY_DATA_DIR", "elsewhere")
    monkeypatch.setenv("FOLDRY_JOB_MEMORY", "2GiB")
    settings = Settings.load(data_dir=tmp_path, job_memory=None)
    assert (settings.data_dir, settings.job_memory) == (tmp_path, 2**31)


def test_a_bad_setting_is_named(monkeypatch):
    monkeypatch.setenv("FOLDRY_MAX_UPLOAD", "plenty")
    with pytest.raises(ServiceError, match="FOLDRY_MAX_UPLOAD"):
        Settings.load()
