import pytest

from tests.engine.formats.damage import SEEDS, check


@pytest.mark.parametrize("name", SEEDS)
def test_a_damaged_file_is_done_or_refused(name, tmp_path):
    for seed in range(1, 60):
        check(name, seed, tmp_path)
