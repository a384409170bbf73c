import numpy as np
import pytest

from foldry.checking.compare import compare
from foldry.checking.tolerance import tolerance_for


def complaint(got, expected, dtype=np.float32):
    got, expected = np.array(got, dtype), np.array(expected, dtype)
    return compare(got, expected, tolerance_for([expected], 0.0, None, None)).complaint


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_the_tolerance_follows_the_magnitude(scale):
    expected = np.array([1, -1, 1.5, 0]) * scale
    assert not complaint(expected + 5e-5 * scale, expected)
    assert complaint(expected + 5e-4 * scale, expected)


def test_the_huge_values_of_a_mask_do_not_hide_the_others():
    assert "at [0]" in complaint([0.6, -1e9, -1e9, -1e9], [0.5, -1e9, -1e9, -1e9])


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_special_values_must_keep_their_places(special):
    assert not complaint([1.00001, special], [1, special])
    assert complaint([1, 2], [1, special])
    assert complaint([1, special], [1, 2])


def test_infinities_keep_their_signs():
    assert complaint([np.inf], [-np.inf])


def test_integers_match_exactly():
    assert complaint([10**15 + 1], [10**15], np.int64)


def test_shapes_do_not_broadcast():
    assert "[1, 2] instead of float32[2]" in complaint([[1, 2]], [1, 2])


def test_the_worst_element_is_named_wherever_it_is():
    expected = np.ones(200_000)
    got = expected.copy()
    got[[5, 150_000]] = 1.01, 2
    assert "has 2.0 at [150000]" in complaint(got, expected)
