"""Adding up several kinds of evidence, with weights that are fitted on out-of-fold rows."""

import dataclasses
from collections.abc import Mapping
from typing import Self

import numpy as np
import scipy
from jaxtyping import Float
from scipy import sparse, special

Scores = Float[np.ndarray, "rows classes"]

# A weight's prior deviation is what moves a row's logits by this much. It was chosen on many sets.
_DEVIATION = 0.3
_SCALE_DEVIATION = 0.4  # All weights may also grow or shrink together, by about this share.
_LEAST_SPREAD, _SPREAD_OF_CONSTANTS = 0.02, 0.2


@dataclasses.dataclass(frozen=True)
class Blend:
    kinds: list[str]  # The signals' names.
    weights: Float[np.ndarray, " kinds"]

    def fit(
        self,
        evidence: Mapping[str, Scores],
        truth: sparse.csr_array,
        row_weights: Float[np.ndarray, " rows"],
        multi_label: bool,
    ) -> Self:
        """Returns the weights that the rows support, with the present ones as a prior.

        Each weight keeps its sign. A negative one could learn which classes a fold lacks.
        """
        scores = np.stack([evidence[kind] for kind in self.kinds], dtype=np.float32)
        spreads = scores.std(axis=2).mean(axis=1)
        deviations = _DEVIATION / np.where(spreads < _LEAST_SPREAD, _SPREAD_OF_CONSTANTS, spreads)
        bounds = [(0 if w > 0 else None, 0 if w < 0 else None) for w in self.weights]
        problem = scores, truth, multi_label, self.weights, deviations, row_weights, bounds
        return dataclasses.replace(self, weights=fit_weights(*problem, _SCALE_DEVIATION))

    def logits(self, evidence: Mapping[str, Scores], without: tuple[str, ...] = ()) -> Scores:
        """Returns the weighted sum, leaving out the signals whose names begin with `without`."""
        total = np.zeros(next(iter(evidence.values())).shape, np.float32)
        for signal, weight in zip(self.kinds, self.weights, strict=True):
            if not signal.startswith(without):
                total += weight * evidence[signal]
        return total

    def without_zeros(self) -> Self:
        """Returns the blend of the signals that have a weight, or of all if none has one."""
        kept = np.flatnonzero(self.weights) if self.weights.any() else range(len(self.kinds))
        return type(self)([self.kinds[number] for number in kept], self.weights[kept])


def fit_weights(
    scores: Float[np.ndarray, "kinds rows classes"],
    truth: sparse.csr_array,
    multi_label: bool,
    prior: Float[np.ndarray, " kinds"],
    deviations: Float[np.ndarray, " kinds"],
    row_weights: Float[np.ndarray, " rows"] | float = 1.0,
    bounds: list[tuple[int | None, int | None]] | None = None,
    scale_deviation: float = 0.0,
) -> Float[np.ndarray, " kinds"]:
    """Returns the likeliest weights, under a Gaussian prior that decides only if rows are few.

    Its mean is `prior`, and its covariance diag(deviations²) + scale_deviation² · prior priorᵀ.
    """
    together = scale_deviation * prior / deviations
    precision = np.eye(len(prior)) - np.outer(together, together) / (1 + together @ together)
    labels = truth.toarray()
    # With one label a row, an empty row is of a class that training never saw, and says nothing.
    counted = ((labels.any(axis=1) | multi_label) * row_weights).astype(np.float32)[:, None]
    of_truth = np.tensordot(scores, labels * counted, axes=2).astype(float)

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        weights, change = scaled * deviations, scaled - prior / deviations
        logits = np.tensordot(weights.astype(np.float32), scores, axes=1)
        if multi_label:
            normalisers, chances = np.logaddexp(0, logits), special.expit(logits)
        else:
            highest = logits.max(axis=1, keepdims=True)
            chances = np.exp(logits - highest)
            totals = chances.sum(axis=1, keepdims=True)
            normalisers, chances = highest + np.log(totals), chances / totals
        value = np.sum(normalisers * counted, dtype=float) - weights @ of_truth
        gradient = np.tensordot(scores, chances * counted, axes=2) - of_truth
        pull = precision @ change
        return value + change @ pull / 2, gradient * deviations + pull

    found = scipy.optimize.minimize(
        loss, prior / deviations, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6}
    )
    return (found.x * deviations).astype(np.float32)
