"""Shrinking the directions in which the vectors of one class differ among themselves."""

import numpy as np
from jaxtyping import Float
from scipy import sparse

from shorttext_jax.text.topic_vectors import Vectors

_MOST_WHITENING = 0.3  # The share of the covariance within classes, beside the identity.


def class_centres(vectors: Vectors, labels: sparse.csr_array) -> Float[np.ndarray, "classes width"]:
    return (labels.T @ vectors) / np.maximum(labels.sum(axis=0), 1)[:, None]


def whitening_of(
    vectors: Vectors, labels: sparse.csr_array, centres: np.ndarray | None = None
) -> Float[np.ndarray, "width width"]:
    """Returns the matrix that makes the spread within classes more even in all directions.

    The spread is measured around `centres`, which are by default the classes' means.
    """
    centres = class_centres(vectors, labels) if centres is None else centres
    counts = labels.sum(axis=1)[:, None]
    residuals = (vectors - (labels @ centres) / np.maximum(counts, 1)) * (counts > 0)
    variances, axes = np.linalg.eigh((residuals.T @ residuals).astype(np.float64))
    # With fewer rows than dimensions, the covariance is mostly noise.
    share = _MOST_WHITENING * len(vectors) / sum(vectors.shape)
    shrunk = share * variances + (1 - share) * max(variances.mean(), 1e-6)
    return (axes / np.sqrt(shrunk)).astype(np.float32)
