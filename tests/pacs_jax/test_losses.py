import jax
import numpy as np
import pytest
from scipy.special import log_softmax, softmax
from scipy.stats import entropy

import pacs_jax

WORDS = 7
rng = np.random.default_rng(0)
LOGITS = rng.normal(size=(3, WORDS)).astype(np.float32)
CONTEXTS = [[1, 1, 4, 6], [0], []]
NEGATIVES = [[[2, 3], [6]], [[5, 5, 1], []], [[1], [2]]]


def padded(row, width=6):
    return row + [-1] * (width - len(row))


CONTEXT = np.array([padded(row) for row in CONTEXTS])
OTHERS = np.array([[padded(row) for row in rows] for rows in NEGATIVES])


def shares(context):
    return np.bincount(context, minlength=WORDS) / len(context)


def scores(row):
    contexts = [CONTEXTS[row], *filter(None, NEGATIVES[row])]
    return np.array([shares(context) @ log_softmax(LOGITS[row]) for context in contexts])


CASES = {
    "kl": (
        lambda logits: pacs_jax.kl_loss(logits, CONTEXT),
        lambda row: entropy(shares(CONTEXTS[row]), softmax(LOGITS[row])),
    ),
    "reverse_kl": (
        lambda logits: pacs_jax.reverse_kl_loss(logits, CONTEXT, 0.2),
        lambda row: entropy(softmax(LOGITS[row]), 0.8 * shares(CONTEXTS[row]) + 0.2 / WORDS),
    ),
    "info_nce": (
        lambda logits: pacs_jax.info_nce_loss(logits, CONTEXT, OTHERS),
        lambda row: -log_softmax(scores(row))[0],
    ),
    "hinge": (
        lambda logits: pacs_jax.hinge_loss(logits, CONTEXT, OTHERS, margin=2.0),
        lambda row: np.maximum(0, 2 - scores(row)[0] + scores(row)[1:]).mean(),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_loss_is_its_formula_and_a_row_without_context_adds_nothing(name):
    loss, formula = CASES[name]
    np.testing.assert_allclose(jax.jit(loss)(LOGITS), [formula(0), formula(1), 0], atol=1e-5)
    gradient = jax.jit(jax.grad(lambda logits: loss(logits).sum()))(LOGITS)
    assert np.isfinite(gradient).all()
    assert gradient[0].any()
    assert not gradient[2].any()


def test_cross_entropy_scores_step_t_against_token_t_up_to_the_shorter_length():
    logits = rng.normal(size=(3, 3, WORDS)).astype(np.float32)
    mask = np.arange(3) < np.array([[2], [3], [3]])
    log_p = log_softmax(logits, axis=-1)
    expected = [-(log_p[0, 0, 1] + log_p[0, 1, 1]) / 2, -log_p[1, 0, 0], 0]
    found = pacs_jax.token_cross_entropy_loss(logits, mask, CONTEXT)
    np.testing.assert_allclose(found, expected, atol=1e-6)
