import jax
import numpy as np
import pytest

from shorttext_jax.layers.bert import Bert
from shorttext_jax.layers.bert_config import BertConfig

MODEL = Bert(BertConfig(11, positions=8, width=8, layers=1, heads=2, feed_forward_width=16))
TOKENS = np.array([[3, 1, 4, 1, 5], [9, 2, 6, 5, 3]])
apply = jax.jit(MODEL.apply)


@pytest.fixture(scope="module")
def variables():
    return jax.jit(MODEL.init)(jax.random.key(0), TOKENS, TOKENS > 0)


def test_masked_equals_sliced(variables):
    mask = np.tile(np.arange(5) < 3, (2, 1))
    sliced = apply(variables, TOKENS[:, :3], mask[:, :3])
    np.testing.assert_allclose(apply(variables, TOKENS, mask)[:, :3], sliced, atol=1e-5)


def test_a_row_with_no_tokens_has_finite_states_and_gradients(variables):
    mask = np.array([[True] * 5, [False] * 5])
    loss = jax.value_and_grad(lambda variables: (apply(variables, TOKENS, mask) ** 3).sum())
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(jax.jit(loss)(variables)))
