"""Estimating the classes' shares of unlabelled rows, allowing for the model's errors."""

import numpy as np
from jaxtyping import Float
from scipy import sparse

_STEPS = 50
_PRIOR_ROWS = 0.5  # Each class is taken to have this many more rows, so that none dies out.


def shifted_shares(
    probabilities: sparse.csr_array, before: Float[np.ndarray, " classes"], multi_label: bool
) -> Float[np.ndarray, " classes"]:
    """Returns the shares that make the rows likeliest, by the EM of Saerens and others (2002).

    Counting labels would credit a rare class with the errors that a common one makes. The
    probabilities say how likely those are, and `before` holds the shares that they assume.
    """
    rows, classes = probabilities.shape
    chances, columns = probabilities.data.astype(float), probabilities.indices
    owners = np.arange(rows).repeat(np.diff(probabilities.indptr))
    before, shares = before.clip(1e-6, 1 - 1e-6), before
    for _ in range(_STEPS):
        weights = chances * (shares / before)[columns]
        if multi_label:
            weights /= weights + (1 - chances) * ((1 - shares) / (1 - before))[columns] + 1e-12
        else:
            weights /= np.bincount(owners, weights)[owners]
        counts = np.bincount(columns, weights, classes)
        pull = min(_PRIOR_ROWS * classes, rows / 10)
        shares = (counts + pull * before) / (rows + pull)
    return counts / rows
