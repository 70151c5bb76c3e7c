"""Kernel ridge regression on the encoder's vectors, for few rows."""

import dataclasses
import functools
from typing import ClassVar, Self

import numpy as np
from jaxtyping import Float
from scipy import linalg, sparse

from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.data.links import renumbered
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.experts.expert import (
    FEW_ROWS,
    Evidence,
    Expert,
    Fold,
)
from shorttext_jax.experts.rows import Rows
from shorttext_jax.text.topic_vectors import Vectors, unit_length

_SHRINKAGE = 0.7  # of the covariance within classes, towards a multiple of the identity
_PENALTIES = {"close": 0.1, "smooth": 1.0}
_MAX_COEFFICIENTS = 10_000_000  # rows × classes


@dataclasses.dataclass(frozen=True)
class EncoderKernel(Expert):
    """The kernel is exp(cosine − 1), once the spread within classes has been whitened.

    The smooth fit mostly takes a negative weight, which discounts classes that are near everything.
    """

    name: ClassVar[str] = "kernel"
    weights: ClassVar[dict[str, float]] = {"close": 7.0, "smooth": -7.0, "cosine": 10.0}
    reads_vectors: ClassVar[bool] = True

    vectors: Float[np.ndarray, "rows width"]  # with `labels`, what a later model starts from
    labels: sparse.csr_array
    whitening: Float[np.ndarray, "width width"]
    coefficients: dict[str, np.ndarray]  # rows × classes, for each penalty

    @classmethod
    def suits(cls, config: PlusConfig, data: Dataset) -> bool:
        rows = len(data.rows(Split.TRAIN))
        small = (
            rows <= FEW_ROWS and (rows + len(data.classes)) * len(data.classes) <= _MAX_COEFFICIENTS
        )
        # A fine-tuned encoder has sorted its training rows too well to say anything of new ones.
        return small and config.encoder != "none" and not config.fine_tune_layers

    @classmethod
    def fit(cls, fold: Fold) -> Self:
        vectors, labels, weights = fold.rows.vectors, fold.labels.astype(np.float32), fold.weights
        if earlier := fold.earlier.get(cls.name):
            kept = np.arange(len(earlier.vectors))[: max(FEW_ROWS - len(vectors), 0)]
            shape = len(kept), labels.shape[1]
            old = renumbered(earlier.labels[kept], np.arange(len(kept)), fold.columns, shape)
            vectors = np.concatenate([vectors, earlier.vectors[kept]])
            labels = sparse.vstack([labels, old], format="csr")
            weights = np.pad(weights, (0, len(kept)), constant_values=1)
        unfitted = cls(vectors, labels, _whitening(vectors, labels), {})
        coefficients = {}
        for kind, penalty in _PENALTIES.items():
            gram = unfitted._kernel(unfitted._anchors)
            gram[np.diag_indices(len(gram))] += penalty / weights
            factor = linalg.cho_factor(gram.T, overwrite_a=True, check_finite=False)
            coefficients[kind] = linalg.cho_solve(factor, labels.toarray(), check_finite=False)
        return dataclasses.replace(unfitted, coefficients=coefficients)

    def score(self, rows: Rows) -> Evidence:
        whitened = self._whitened(rows.vectors)
        kernel = self._kernel(whitened)
        evidence = {kind: kernel @ values for kind, values in self.coefficients.items()}
        return evidence | {"cosine": whitened @ self._means.T}

    @functools.cached_property
    def _centre(self) -> Float[np.ndarray, " width"]:
        return self.vectors.mean(axis=0)

    @functools.cached_property
    def _anchors(self) -> Vectors:
        return self._whitened(self.vectors)

    @functools.cached_property
    def _means(self) -> Float[np.ndarray, "classes width"]:
        return unit_length(self.labels.T @ self._anchors)

    def _whitened(self, vectors: Vectors) -> Vectors:
        return unit_length((vectors - self._centre) @ self.whitening)

    def _kernel(self, whitened: Vectors) -> Float[np.ndarray, "texts rows"]:
        kernel = whitened @ self._anchors.T
        kernel -= 1
        return np.exp(kernel, out=kernel)


def _whitening(vectors: Vectors, labels: sparse.csr_array) -> Float[np.ndarray, "width width"]:
    means = (labels.T @ vectors) / np.maximum(labels.sum(axis=0), 1)[:, None]
    counts = labels.sum(axis=1)[:, None]
    residuals = (vectors - (labels @ means) / np.maximum(counts, 1)) * (counts > 0)
    variances, axes = np.linalg.eigh((residuals.T @ residuals).astype(np.float64))
    shrunk = (1 - _SHRINKAGE) * variances + _SHRINKAGE * max(variances.mean(), 1e-6)
    return (axes / np.sqrt(shrunk)).astype(np.float32)
