import flax.linen as nn
import jax
import numpy as np
import pytest

from shorttext_jax.layers.dropout import Dropout, bernoulli


@pytest.mark.parametrize("chance", [0.0, 0.1, 0.5, 0.9, 1.0])
@pytest.mark.parametrize("generator", ["threefry2x32", "rbg"])
def test_the_masks_are_jaxs_own(chance, generator):
    key, shape = jax.random.key(int(100 * chance), impl=generator), (70, 3, 101)
    expected = jax.random.bernoulli(key, chance, shape)
    np.testing.assert_array_equal(bernoulli(key, chance, shape), expected)


def test_the_module_drops_what_flaxs_does():
    values, rngs = jax.numpy.ones((9, 11)), {"dropout": jax.random.PRNGKey(3)}
    found = (
        kind(0.3).apply({}, values, deterministic=False, rngs=rngs)
        for kind in (Dropout, nn.Dropout)
    )
    np.testing.assert_array_equal(*found)
