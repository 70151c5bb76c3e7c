"""A linear model with sparse weights, so that its classes can be many."""

import dataclasses

import numpy as np
from jaxtyping import Float
from scipy import sparse

from shorttext_jax.util.sparse_product import dense_product


@dataclasses.dataclass(frozen=True)
class LinearModel:
    weights: sparse.csr_array  # Features × classes.
    bias: Float[np.ndarray, " classes"]

    @classmethod
    def fit(
        cls,
        features: sparse.csr_array,
        labels: sparse.csr_array,
        row_weights: Float[np.ndarray, " rows"],
        cost: float,
        seed: int,
    ) -> "LinearModel":
        """Fits one SVM a class, with the squared hinge loss and an L2 penalty. `cost` is its C."""
        from shorttext_jax.experts.svm_solver import fit_svms

        return cls(*fit_svms(features, labels, row_weights, cost, seed))

    def margins(self, features: sparse.csr_array) -> Float[np.ndarray, "rows classes"]:
        return dense_product(features, self.weights) + self.bias
