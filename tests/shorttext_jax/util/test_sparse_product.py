import numpy as np
import pytest
from scipy import sparse

from shorttext_jax.util.sparse_product import dense_product


@pytest.mark.parametrize("density", [0, 0.02, 0.3])
def test_it_is_the_plain_product_whatever_the_other_rows(density):
    rng = np.random.default_rng(0)
    left = sparse.random_array((20, 300), density=density, rng=rng, dtype=np.float32).tocsr()
    right = rng.normal(size=(300, 64)) * (rng.random((300, 64)) < rng.random((300, 1)) ** 4)
    stored = sparse.csr_array(right, dtype=np.float32)
    found = dense_product(left, stored)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, left.toarray() @ right, atol=1e-5)
    np.testing.assert_array_equal(dense_product(left[[7]], stored), found[[7]])
