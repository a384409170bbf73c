"""Damaged files, under caps on time and memory: `scripts/test tests/suites/fuzzing.py`.

A job has to succeed or be refused with a `FoldryError`.
"""

import resource

import psutil
import pytest

from tests.engine.formats.damage import SEEDS, check

MOST_MEMORY = 4 << 30


@pytest.fixture(autouse=True)
def capped():
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(
        resource.RLIMIT_DATA, (psutil.Process().memory_info().data + MOST_MEMORY, hard)
    )
    yield
    resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))


@pytest.mark.parametrize("batch", range(40))
@pytest.mark.parametrize("name", SEEDS)
def test_a_damaged_file_is_done_or_refused(name, batch, tmp_path):
    for seed in range(50 * batch, 50 * batch + 50):
        check(name, seed, tmp_path)
