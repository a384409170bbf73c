import numpy as np
import pytest

from foldry.rules.conv.winograd_matrices import _POINTS, transforms


@pytest.mark.parametrize("products", _POINTS)
def test_the_products_give_the_correlation(products):
    rng = np.random.default_rng(products)
    for taps in range(1, products + 1):
        t = transforms(products - taps + 1, taps)
        samples, kernel = rng.standard_normal(products), rng.standard_normal(taps)
        got = t.output @ ((t.filter @ kernel) * (t.input @ samples))
        np.testing.assert_allclose(got, np.correlate(samples, kernel), atol=1e-9)
        assert (t.output[:, 0] == 1).all()
