import numpy as np
import pytest
from scipy.special import expit, log_softmax
from sklearn.utils.class_weight import compute_sample_weight

from shorttext_jax.data.options import DataOptions
from shorttext_jax.text.vocabulary import Ragged
from shorttext_jax.training.batching import Buckets, score_tokens
from shorttext_jax.training.labels import Targets, class_loss
from tests.in_memory import dataset_from_columns

rng = np.random.default_rng(0)
LENGTHS = rng.geometric(0.08, 5000) - 1
TOKENS = Ragged(rng.integers(1, 99, LENGTHS.sum()), np.cumsum([0, *LENGTHS]))


def test_an_epoch_has_every_row_once_whole_and_in_few_shapes():
    rows = np.arange(0, 5000, 2)
    buckets = Buckets(TOKENS, rows, max_length=40, batch_size=8)
    plan = buckets.plan(rng)
    assert sorted(np.concatenate(plan)) == rows.tolist()
    assert 2 <= len({buckets.tokens(batch).shape[1] for batch in plan}) <= 5
    for batch in plan:
        kept = (buckets.tokens(batch) >= 0).sum(axis=1)
        np.testing.assert_array_equal(kept, np.minimum(LENGTHS[batch], 40))
    assert not np.array_equal(np.concatenate(plan), np.concatenate(buckets.plan(rng)))


def test_scores_come_back_in_the_rows_order_from_few_shapes():
    shapes, rows = set(), rng.permutation(5000)

    def forward(tokens):
        shapes.add(tokens.shape)
        return np.maximum(tokens, 0).sum(axis=1, keepdims=True)

    found = np.concatenate(list(score_tokens(forward, TOKENS, rows, max_length=40)))
    texts = np.split(TOKENS.values, TOKENS.offsets[1:-1])
    assert found[:, 0].tolist() == [texts[row][:40].sum() for row in rows]
    assert len(shapes) == 3


def test_class_loss_is_softmax_or_binary_cross_entropy():
    logits = rng.normal(size=(2, 4)).astype(np.float32)
    single = class_loss(logits, np.array([[3], [0]]), multi_label=False)
    np.testing.assert_allclose(single, -log_softmax(logits, axis=1)[[0, 1], [3, 0]], rtol=1e-5)
    truth, p = np.array([[1, 0, 0, 1], [0, 1, 0, 0]]), expit(logits)
    several = class_loss(logits, np.array([[0, 3], [1, -1]]), multi_label=True)
    np.testing.assert_allclose(several, -np.log(np.where(truth, p, 1 - p)).sum(axis=1), rtol=1e-5)


def test_balanced_weights_are_scikit_learns_over_the_training_rows():
    labels, split = list("aaaaabbcc"), ["train"] * 8 + ["validation"]
    data, _ = dataset_from_columns(
        labels, [[label] for label in labels], DataOptions(), split=split
    )
    expected = compute_sample_weight("balanced", labels[:8])
    assert Targets(data, "balanced").gather(np.arange(8))["weight"] == pytest.approx(expected)
    assert set(Targets(data, "none").weights) == {1}
