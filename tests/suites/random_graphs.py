"""10,000 random graphs, with the final check off: `scripts/test tests/suites/random_graphs.py`."""

import pytest

from tests.engine.random_graphs import check


@pytest.mark.parametrize("seed", range(10_000))
def test_a_random_graph_keeps_its_results(seed):
    check(seed)
