"""Adding up several kinds of score, with weights that are chosen on validation rows."""

import numpy as np
from jaxtyping import Float
from scipy import optimize, sparse, special

_PULL = 5.0  # towards the usual weights; it decides only where validation rows are few


def fit_blend(
    scores: Float[np.ndarray, "experts rows classes"],
    truth: sparse.csr_array,
    multi_label: bool,
    usual: Float[np.ndarray, " experts"],
) -> Float[np.ndarray, " experts"]:
    """The weights under which the true labels are likeliest."""
    labels = truth.toarray()
    # With one label a row, an empty row is of a class that training never saw, and says nothing.
    counted = labels.any(axis=1, keepdims=True) | multi_label
    units = np.where(usual > 0, usual, 1)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = np.tensordot(weights.astype(np.float32), scores, axes=1)
        if multi_label:
            normalisers, chances = np.logaddexp(0, logits), special.expit(logits)
        else:
            normalisers = special.logsumexp(logits, axis=1, keepdims=True)
            chances = np.exp(logits - normalisers)
        value = np.sum(normalisers * counted, dtype=float) - np.sum(logits[labels], dtype=float)
        gradient = np.tensordot(scores, (chances - labels) * counted, axes=2)
        change = (weights - usual) / units
        return value + _PULL * change @ change / 2, gradient + _PULL * change / units

    return optimize.minimize(loss, usual, jac=True, method="L-BFGS-B").x.astype(np.float32)
