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


def test_keys_have_owners_and_a_bad_one_is_not_shown(monkeypatch):
    monkeypatch.setenv("FOLDRY_API_KEYS", f"ci:{'a' * 16}, ci:{'b' * 16}\n{'c' * 16}")
    first, second, third = Settings.load().api_keys.values()
    assert first == second == "ci" != third

    monkeypatch.setenv("FOLDRY_API_KEYS", "ci:too-short")
    with pytest.raises(ServiceError, match=r"FOLDRY_API_KEYS.*entry 1") as caught:
        Settings.load()
    assert "too-short" not in str(caught.value)
