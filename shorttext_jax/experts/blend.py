"""Adding up several kinds of evidence, with weights that are fitted on out-of-fold rows."""

import dataclasses
from collections.abc import Mapping
from typing import Self

import numpy as np
import scipy
from jaxtyping import Float
from scipy import sparse, special

Scores = Float[np.ndarray, "rows classes"]

_LEAST_SPREAD = 0.02  # below which a kind's scale says nothing of how far its weight may move


@dataclasses.dataclass(frozen=True)
class Blend:
    kinds: list[str]
    weights: Float[np.ndarray, " kinds"]

    def fit(
        self,
        evidence: Mapping[str, Scores],
        truth: sparse.csr_array,
        row_weights: Float[np.ndarray, " rows"],
        multi_label: bool,
    ) -> Self:
        """With these weights for a prior. Each keeps its sign, so none can learn a fold's gaps."""
        scores = np.stack([evidence[kind] for kind in self.kinds], dtype=np.float32)
        spreads = scores.std(axis=2).mean(axis=1)
        deviations = 1 / np.where(spreads < _LEAST_SPREAD, 0.2, 1.5 * spreads)
        bounds = [(0 if w > 0 else None, 0 if w < 0 else None) for w in self.weights]
        fitted = fit_weights(
            scores, truth, multi_label, self.weights, deviations, row_weights, bounds
        )
        return dataclasses.replace(self, weights=fitted)

    def logits(self, evidence: Mapping[str, Scores], without: tuple[str, ...] = ()) -> Scores:
        """Leaves out the kinds whose names begin with `without`."""
        terms = zip(self.kinds, self.weights, strict=True)
        return np.sum(
            [w * evidence[kind] for kind, w in terms if not kind.startswith(without)], axis=0
        )


def fit_weights(
    scores: Float[np.ndarray, "kinds rows classes"],
    truth: sparse.csr_array,
    multi_label: bool,
    prior: Float[np.ndarray, " kinds"],
    deviations: Float[np.ndarray, " kinds"],
    row_weights: Float[np.ndarray, " rows"] | float = 1.0,
    bounds: list[tuple[int | None, int | None]] | None = None,
) -> Float[np.ndarray, " kinds"]:
    """The likeliest weights, under a Gaussian prior that decides only where rows are few."""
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
        return value + change @ change / 2, gradient * deviations + change

    found = scipy.optimize.minimize(
        loss, prior / deviations, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6}
    )
    return (found.x * deviations).astype(np.float32)
