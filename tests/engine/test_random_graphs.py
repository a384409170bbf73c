import pytest

from tests.engine.random_graphs import check


@pytest.mark.parametrize("seed", range(80))
def test_a_random_graph_keeps_its_results(seed):
    check(seed)
