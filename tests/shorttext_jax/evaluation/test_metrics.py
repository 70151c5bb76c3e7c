import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn import metrics as reference

from shorttext_jax.evaluation.metrics import measure, validate
from shorttext_jax.evaluation.ranking import Ranking, best_threshold


def indicator(labels, classes=6):
    return sparse.csr_array(np.eye(classes, dtype=bool)[labels])


@pytest.mark.parametrize("seed", range(3))
def test_single_label_metrics_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    truth, logits = rng.integers(4, size=50), rng.normal(size=(50, 6)) - [0, 0, 0, 0, 0, 99]
    predicted = logits.argmax(axis=1)
    assert validate([logits[:7], logits[7:]], indicator(truth), False) == pytest.approx(
        {
            "accuracy": reference.accuracy_score(truth, predicted),
            "weighted_f1": reference.f1_score(truth, predicted, average="weighted"),
            "macro_f1": reference.f1_score(truth, predicted, average="macro"),
            "loss": reference.log_loss(truth, softmax(logits, axis=1), labels=range(6)),
        }
    )


def test_multi_label_metrics_are_scikit_learns():
    truth, predicted = np.random.default_rng(0).random((2, 80, 4)) < 0.4
    found = measure(sparse.csr_array(truth), sparse.csr_array(predicted), True)
    assert found["accuracy"] == pytest.approx(reference.accuracy_score(truth, predicted))
    for average in ("micro", "macro", "weighted"):
        expected = reference.f1_score(truth, predicted, average=average)
        assert found[f"{average}_f1"] == pytest.approx(expected)


def test_the_threshold_has_the_best_micro_f1_and_a_row_may_get_no_label():
    rng = np.random.default_rng(0)
    truth = rng.random((200, 5)) < 0.3
    logits = rng.normal(size=truth.shape) + 2 * truth - 3
    ranking = Ranking.of([logits], multi_label=True)

    def chosen(threshold):
        return expit(logits) >= threshold

    threshold = best_threshold(ranking, sparse.csr_array(truth))
    best = max(reference.f1_score(truth, chosen(t / 50), average="micro") for t in range(1, 50))
    assert threshold < 0.3
    assert reference.f1_score(truth, chosen(threshold), average="micro") == pytest.approx(best)
    np.testing.assert_array_equal(ranking.indicator(threshold, 5).toarray(), chosen(threshold))
